#include "textflag.h"

// The function preserves BX.
TEXT ·jump(SB), NOSPLIT|NOFRAME, $0-48
	MOVQ function+0(FP), AX
	MOVQ pointers+8(FP), DI
	MOVQ first+16(FP), SI
	MOVQ end+24(FP), DX
	MOVQ scratch+32(FP), CX
	MOVQ stack+40(FP), R10

#ifdef GOOS_windows
	MOVQ DX, R8
	MOVQ CX, R9
	MOVQ DI, CX
	MOVQ SI, DX
#endif

	MOVQ SP, BX
	MOVQ R10, SP
	CALL AX
	MOVQ BX, SP
	RET
