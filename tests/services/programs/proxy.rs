// proxy panic|pointer|recursion: a service that comes to grief on its first request.
use std::{env, fs, ptr};

// Debian 12's Rust has no std::hint::black_box.
fn opaque<T: Copy>(value: T) -> T {
    unsafe { ptr::read_volatile(&value) }
}

#[inline(never)]
fn first_port(ports: &[u16]) -> u16 {
    *ports.first().unwrap()
}

#[inline(never)]
fn read_port(port: *const u16) -> u16 {
    unsafe { port.read_volatile() }
}

#[inline(never)]
fn resolve(hops: u64) -> u16 {
    if opaque(hops) == u64::MAX {
        return 0;
    }
    opaque(resolve(hops + 1))
}

#[inline(never)]
fn route(way: &str) -> u16 {
    opaque(match way {
        "panic" => first_port(opaque(&[][..])),
        "pointer" => read_port(opaque(16 as *const u16)),
        _ => resolve(0),
    })
}

fn main() {
    fs::write("ready", "").unwrap();
    fs::read("gate").unwrap();
    println!("{}", route(&env::args().nth(1).unwrap()));
}
