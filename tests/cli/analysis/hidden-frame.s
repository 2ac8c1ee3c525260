# Only .debug_frame tells where the caller of this function is.
        .cfi_sections .debug_frame
        .text
        .globl hide
        .type hide, @function
hide:
        .cfi_startproc
        lea 16(%rsp), %r9
        .cfi_def_cfa %r9, -8
        and $-256, %rsp
        sub $256, %rsp
        xor %ebp, %ebp
        ud2
        .cfi_endproc
        .size hide, . - hide

# A section is compressed only if that makes it smaller.
        .rept 32
        .cfi_startproc
        ret
        .cfi_endproc
        .endr
        .section .note.GNU-stack, "", @progbits
