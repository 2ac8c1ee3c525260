// panics catch|plain: ends with a panic, perhaps after one that it has caught.
// The kernel maps a small program's unwind tables along with its other constants.
#[cfg(large)]
std::arch::global_asm!(
    ".pushsection .text.filler,\"axR\"",
    ".rept 30000; .cfi_startproc; ret; .cfi_endproc; .endr",
    ".popsection"
);

#[inline(never)]
fn first(count: usize) {
    assert!(count == 0);
}

#[inline(never)]
fn guard(count: usize) -> bool {
    std::panic::catch_unwind(|| first(count)).is_ok()
}

fn main() {
    let count = std::env::args().count();

    if std::env::args().any(|way| way == "catch") {
        assert!(guard(count));
    }
    first(count);
    println!("done");
}
