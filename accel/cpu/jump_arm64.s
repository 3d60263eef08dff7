#include "textflag.h"

// The function preserves R19 and R20.
TEXT ·jump(SB), NOSPLIT|NOFRAME, $0-48
	MOVD function+0(FP), R4
	MOVD pointers+8(FP), R0
	MOVD first+16(FP), R1
	MOVD end+24(FP), R2
	MOVD scratch+32(FP), R3
	MOVD stack+40(FP), R5
	MOVD RSP, R19
	MOVD LR, R20
	MOVD R5, RSP
	CALL (R4)
	MOVD R19, RSP
	MOVD R20, LR
	RET
