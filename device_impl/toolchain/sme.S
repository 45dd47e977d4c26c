// The routines that Arm's calling convention has SME code call. zig has none. They assume SME, keep
// to the general registers, and all but the last three change none above x1 but x14 to x17.
    .arch armv9-a+sme
    .text

    .macro routine name
    .weak \name
    .hidden \name
    .type \name, %function
\name:
    .endm

// TPIDR2 points to a buffer's address and a count of ZA's rows, which the caller wants kept.
    .macro move_rows instruction, block
    ldr x16, [\block]
    ldrh w14, [\block, #8]
    cbz x16, 2f
    mov w15, #0
1:  cmp w15, w14
    b.hs 2f
    \instruction za[w15, 0], [x16]
    addsvl x16, x16, #1
    add w15, w15, #1
    b 1b
2:
    .endm

routine __arm_tpidr2_save
    mrs x17, tpidr2_el0
    cbz x17, 2f
    move_rows str, x17
    ret

routine __arm_tpidr2_restore
    move_rows ldr, x0
    ret

routine __arm_za_disable
    mrs x17, tpidr2_el0
    cbz x17, 2f
    move_rows str, x17
    msr tpidr2_el0, xzr
    smstop za
    ret

// The top bits say that there is SME and TPIDR2, and the lowest whether streaming and ZA are on.
routine __arm_sme_state
    mrs x0, svcr
    orr x0, x0, #0xc000000000000000
    mrs x1, tpidr2_el0
    ret

routine __arm_get_current_vg
    cntd x0
    ret

routine __arm_sc_memcpy
routine __arm_sc_memmove
    sub x3, x0, x1
    cmp x3, x2
    b.lo 2f
    mov x3, #0
1:  cmp x3, x2
    b.hs 3f
    ldrb w4, [x1, x3]
    strb w4, [x0, x3]
    add x3, x3, #1
    b 1b
2:  sub x2, x2, #1 // from the end, since the destination starts within the source
    ldrb w4, [x1, x2]
    strb w4, [x0, x2]
    cbnz x2, 2b
3:  ret

routine __arm_sc_memset
    cbz x2, 2f
1:  sub x2, x2, #1
    strb w1, [x0, x2]
    cbnz x2, 1b
2:  ret

    .section .note.GNU-stack, ""
