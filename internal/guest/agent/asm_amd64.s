#include "go_asm.h"
#include "textflag.h"

#define SYS_write 1
#define SYS_rt_sigreturn 15
#define SYS_exit_group 231
#define SYS_clone3 435

// func vfork(args *cloneArgs, calls *call) int
//
// The child shares the parent's stack, and so must not touch it.
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ args+0(FP), DI
	MOVQ $cloneArgs__size, SI
	MOVQ calls+8(FP), BX
	MOVL $SYS_clone3, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  child
	MOVQ AX, ret+16(FP)
	RET

next:
	ADDQ $call__size, BX

child:
	MOVQ call_number(BX), AX
	MOVQ (call_args+0)(BX), DI
	MOVQ (call_args+8)(BX), SI
	MOVQ (call_args+16)(BX), DX
	SYSCALL
	TESTQ AX, AX
	JGE  next
	NEGQ AX
	MOVQ AX, call_errno(BX)
	MOVL $127, DI
	MOVL $SYS_exit_group, AX
	SYSCALL
	INT  $3

// ringBell is a signal handler. It runs outside the Go runtime.
TEXT ringBell<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·bell(SB), DI
	LEAQ ·ring(SB), SI
	MOVL $8, DX
	MOVL $SYS_write, AX
	SYSCALL
	RET

TEXT sigreturn<>(SB), NOSPLIT|NOFRAME, $0
	MOVL $SYS_rt_sigreturn, AX
	SYSCALL
	INT  $3

// func bellHandler() (handler, restorer uintptr)
TEXT ·bellHandler(SB), NOSPLIT, $0-16
	LEAQ ringBell<>(SB), AX
	MOVQ AX, handler+0(FP)
	LEAQ sigreturn<>(SB), AX
	MOVQ AX, restorer+8(FP)
	RET
