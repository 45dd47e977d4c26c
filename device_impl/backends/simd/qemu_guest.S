// The parts of qemu_guest.c that C cannot say. A stub is 8 bytes: it takes its own number, and goes
// on to code that lays the registers out as a `struct message`, with the return address after it.
    .text
    .irp name, system_call, serve_on, leave_streaming_mode, stubs
    .globl \name
    .hidden \name
    .endr
    .set number, 0

#if __aarch64__
system_call:
    mov x8, x6
    svc #0
    ret

serve_on:
    mov sp, x0
    msr fpcr, xzr
    b serve

leave_streaming_mode:
    mov x0, #0
#if HAS_SME
    .arch_extension sme
    mrs x0, svcr
    and x0, x0, #1
    smstop
    msr tpidr2_el0, xzr
#endif
    ret

stubs:
    .rept STUBS
    mov x16, #number
    b 1f
    .set number, number + 1
    .endr
1:  sub sp, sp, #160
    str x16, [sp, #8]
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    str x\n, [sp, #16 + 8 * \n]
    str d\n, [sp, #80 + 8 * \n]
    .endr
    stp x30, x30, [sp, #144]
    mov x0, sp
    bl on_stub
    ldr x0, [sp, #16]
    ldr d0, [sp, #80]
    ldr x30, [sp, #152]
    add sp, sp, #160
    ret

#else
    .option norvc
system_call:
    mv a7, a6
    ecall
    ret

serve_on:
    mv sp, a0
    fsrm zero
    j serve

leave_streaming_mode:
    li a0, 0
    ret

stubs:
    .rept STUBS
    li t1, number
    j 1f
    .set number, number + 1
    .endr
1:  addi sp, sp, -160
    sd t1, 8(sp)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    sd a\n, 16 + 8 * \n(sp)
    fsd fa\n, 80 + 8 * \n(sp)
    .endr
    sd ra, 144(sp)
    sd ra, 152(sp)
    mv a0, sp
    call on_stub
    ld a0, 16(sp)
    fld fa0, 80(sp)
    ld ra, 152(sp)
    addi sp, sp, 160
    ret
#endif
