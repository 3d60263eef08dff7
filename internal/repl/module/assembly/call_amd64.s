#include "funcdata.h"

TEXT ·call(SB), 0, $1024-32
	NO_LOCAL_POINTERS
	MOVQ record+8(FP), SI
	MOVQ size+24(FP), CX

in:
	MOVQ -8(SI)(CX*1), AX
	MOVQ AX, -8(SP)(CX*1)
	SUBQ $8, CX
	JGT  in

	MOVQ code+0(FP), AX
	CALL AX

	MOVQ record+8(FP), SI
	MOVQ results+16(FP), CX

out:
	CMPQ CX, size+24(FP)
	JGE  done
	MOVQ (SP)(CX*1), AX
	MOVQ AX, (SI)(CX*1)
	ADDQ $8, CX
	JMP  out

done:
	RET
