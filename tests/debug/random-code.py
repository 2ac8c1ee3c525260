# random-code.py SEED: prints a program of random instructions of every kind that is modelled, which ends in a crash.
# Unmodelled ones keep hiding values, so that these have to be worked out backwards too.
import random
import sys

SEED = int(sys.argv[1])
random.seed(SEED)
pick = random.choice
with open("/proc/cpuinfo") as cpuinfo:
    FEATURES = set(cpuinfo.read().split())

# r15 points to the data, and r14 is its index.
REGISTERS = {
    64: "rax rbx rcx rdx rsi rdi rbp r8 r9".split(),
    32: "eax ebx ecx edx esi edi ebp r8d r9d".split(),
    16: "ax bx cx dx si di bp r8w r9w".split(),
    8: "al bl cl dl sil dil bpl r8b r9b".split(),
}
SIZES = {8: "byte", 16: "word", 32: "dword", 64: "qword", 128: "xmmword", 256: "ymmword", 512: "zmmword"}
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()


def reg(width):
    return pick(REGISTERS[width])


def mem(width):
    index = pick(["", "", "", f"r14*{pick([1, 2, 4, 8])}+"])
    return f"{SIZES[width]} ptr [r15+{index}{random.randrange(256)}]"


def either(width):
    return pick([reg, reg, mem])(width)


def number(width):
    bits = min(width, 32) - 1
    return pick([0, 1, -1, 2, 97, -(1 << bits), (1 << bits) - 1, random.getrandbits(bits), random.randrange(64)])


def pair(width):
    return pick([f"{either(width)}, {reg(width)}", f"{reg(width)}, {either(width)}", f"{either(width)}, {number(width)}"])


def integer():
    w, wide, long = pick([8, 16, 32, 32, 64, 64]), pick([16, 32, 64]), pick([32, 64])
    high, accumulator = REGISTERS[long][3], REGISTERS[long][0]
    return pick([
        f"mov {pair(w)}",
        f"mov {pair(w)}",
        f"mov {reg(64)}, {pick([number(64), random.getrandbits(64)])}",
        f"{pick('add sub and or xor adc sbb cmp'.split())} {pair(w)}",
        f"{pick('add sub and or xor adc sbb cmp'.split())} {pair(w)}",
        f"{pick('add sub xor mov cmp xchg'.split())} {pick('ah bh ch dh'.split())}, {pick('al ah bl ch'.split())}",
        f"test {either(w)}, {pick([reg(w), number(w)])}",
        f"{pick('inc dec neg not'.split())} {either(w)}",
        f"{pick('shl shr sar rol ror rcl'.split())} {either(w)}, {pick(['cl', 1, random.randrange(70)])}",
        f"imul {reg(wide)}, {either(wide)}{pick(['', f', {number(wide)}'])}",
        f"{pick(['mul', 'imul'])} {either(w)}",
        f"xor edx, edx; or rsi, 1; div {REGISTERS[long][4]}",
        f"and esi, 0xfff; add esi, 2; {'cdq' if long == 32 else 'cqo'}; idiv {REGISTERS[long][4]}",
        f"{pick(['movzx', 'movsx'])} {reg(long)}, {either(pick([8, 16]))}",
        f"{pick(['movzx', 'movsx'])} {reg(16)}, {either(8)}",
        f"movsxd {reg(64)}, {either(32)}",
        pick("cbw cwde cdqe cwd cdq cqo clc stc cmc lahf sahf".split()),
        f"lea {reg(wide)}, [{reg(long)}+{reg(long)}*{pick([1, 2, 4, 8])}+{number(16)}]",
        f"{pick(['xchg', 'xadd', 'cmpxchg'])} {either(w)}, {reg(w)}",
        f"mov {accumulator}, [r15+8]; cmpxchg [r15+8], {high}",
        f"{pick('bsf bsr tzcnt lzcnt popcnt'.split())} {reg(wide)}, {either(wide)}",
        f"{pick('bt bts btr'.split())} {reg(long)}, {pick([reg(long), 5])}",
        f"bswap {reg(long)}",
        f"set{pick(CONDITIONS)} {either(8)}",
        f"cmov{pick(CONDITIONS)} {reg(wide)}, {either(wide)}",
        f"j{pick(CONDITIONS)} 1f; nop; 1:",
        f"cmp {pair(w)}; j{pick(CONDITIONS)} 1f; nop; 1:",
        f"push {either(64)}; pop {either(64)}",
        f"mov r14, {reg(64) if SEED % 2 else number(8)}; and r14d, 15",
        f"lea rdi, [r15+{random.randrange(128)}]; lea rsi, [r15+200]; {'and' if SEED % 2 else 'mov'} ecx, 7; {pick(['rep', ''])} {pick(['stos', 'movs'])}{pick('bwdq')}",
        f"crc32 {reg(64)}, {either(64)}",
    ])


def bit_manipulation():
    w = pick([32, 64])
    return pick([
        f"{pick('shlx shrx sarx bzhi'.split())} {reg(w)}, {either(w)}, {reg(w)}",
        f"{pick(['blsr', 'blsmsk'])} {reg(w)}, {either(w)}",
        f"andn {reg(w)}, {reg(w)}, {either(w)}",
        f"rorx {reg(w)}, {either(w)}, {random.randrange(64)}",
        f"movbe {reg(w)}, {mem(w)}",
    ])


def vector(width):
    return f"{SIZES[width][:3]}{random.randrange(4)}"


def sse():
    x, y = vector(128), vector(128)
    return pick([
        f"{pick(['movdqu', 'movups'])} {pick([f'{x}, {mem(128)}', f'{mem(128)}, {x}', f'{x}, {y}'])}",
        f"movq {pick([f'{x}, {either(64)}', f'{either(64)}, {x}', f'{x}, {y}'])}",
        f"movd {pick([f'{x}, {either(32)}', f'{either(32)}, {x}'])}",
        f"{pick(['movhps', 'movsd'])} {pick([f'{x}, {mem(64)}', f'{mem(64)}, {x}'])}",
        f"{pick('pxor xorps por pand pminub pcmpeqb punpcklqdq movlhps movsd paddb'.split())} {x}, {y}",
        f"pmovmskb {reg(32)}, {x}",
    ])


def avx():
    w = pick([128, 256])
    x, source = vector(w), pick([vector(w), mem(w)])
    return pick([
        f"vmovdqu {pick([f'{x}, {source}', f'{mem(w)}, {x}'])}",
        f"{pick('vpxor vpor vpand vpminub vpcmpeqb'.split())} {x}, {vector(w)}, {source}",
        f"vpbroadcastb {x}, {pick([vector(128), mem(8)])}",
        f"vpmovmskb {reg(32)}, {x}",
        f"vmovq {vector(128)}, {reg(64)}",
        "vzeroupper",
    ])


def avx512():
    w = pick([128, 256, 512])
    x, source, k = vector(w), pick([vector(w), mem(w)]), f"k{random.randrange(4)}"
    mask = pick(["", f"{{k{random.randrange(1, 4)}}}"])
    zeroing = mask and pick(["", "{z}"])
    return pick([
        f"{pick(['vmovdqu8', 'vmovdqu8', 'vmovdqu64'])} {pick([f'{x}{mask}{zeroing}, {source}', f'{mem(w)}{mask}, {x}'])}",
        f"{pick('vpminub vpxorq vpxord'.split())} {x}{mask}{zeroing}, {vector(w)}, {source}",
        f"vpxorq {x}, {vector(w)}, qword bcst [r15+16]",
        f"{pick('vpcmpeqb vptestmb vptestnmb'.split())} {k}{mask}, {x}, {source}",
        f"{pick(['vpcmpb', 'vpcmpub'])} {k}{mask}, {x}, {source}, {pick([0, 4, 1])}",
        f"vpbroadcastb {x}{mask}, {reg(32)}",
        f"kmovd {pick([f'{k}, {either(32)}', f'{either(32)}, {k}'])}",
        f"kmovq {pick([f'{k}, {either(64)}', f'{either(64)}, {k}'])}",
        f"{pick(['kord', 'kandq'])} {k}, k1, k2",
    ])


def constant():
    source = f"[rip+constants+{random.randrange(256)}]"
    return pick([
        f"mov {reg(64)}, {source}",
        f"movdqu {vector(128)}, {source}",
        f"movdqu xmm4, {source}; movdqu {mem(128)}, xmm4",
    ] + [f"vmovdqu64 {vector(512)}, {source}; kmovq k{random.randrange(4)}, {source}"] * ("avx512bw" in FEATURES))


kinds = [integer] * 8 + [sse] + [constant] * (1 + SEED % 3 * 2)
kinds += [bit_manipulation, avx] if {"avx2", "bmi2", "movbe"} <= FEATURES else []
kinds += [avx512] * 2 if {"avx512vl", "avx512bw"} <= FEATURES else []

print(".intel_syntax noprefix")
for start in ".data\ndata:", ".section .rodata\nconstants:":
    print(start, ".byte", ",".join(str(pick([0, 97, 98, random.randrange(256)])) for _ in range(512)))
print(".text\n.globl _start\n_start: lea r15, [rip+data]; xor r14d, r14d")
for _ in range(4000):
    print(pick(kinds)())
print("ud2")
