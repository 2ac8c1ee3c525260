// panics catch|plain: ends with a panic, perhaps after one that it has caught.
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
