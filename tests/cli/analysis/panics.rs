// panics catch|plain|fork|thread|exit: ends with a panic, perhaps after one that it has caught, in a child or a thread;
// or only with its status.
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

extern "C" {
    fn fork() -> i32;
}

fn main() {
    let count = std::env::args().count();

    if std::env::args().any(|way| way == "fork") && unsafe { fork() } > 0 {
        return;
    }
    if std::env::args().any(|way| way == "thread") {
        std::thread::spawn(move || vec![1][count]).join().unwrap();
    }
    if std::env::args().any(|way| way == "exit") {
        std::process::exit(101);
    }
    if std::env::args().any(|way| way == "catch") {
        assert!(guard(count));
    }
    first(count);
    println!("done");
}
