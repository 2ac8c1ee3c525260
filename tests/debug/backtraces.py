# For gdb: walk("stepi", FILE) steps until it no longer moves, and writes each place with its callers up to main.
import gdb


# At its end, longjmp()'s tables name the frame that it is about to land in as its caller.
def in_longjmp(frame):
    if not gdb.solib_name(frame.pc()):
        return False
    code = frame.architecture().disassemble(frame.pc(), count=16)
    return any(line["asm"].split() == ["jmp", "*%rdx"] for line in code)


def backtrace():
    frame, addresses = gdb.newest_frame(), []
    if in_longjmp(frame):
        return hex(frame.pc())
    while frame is not None:
        if frame.type() != gdb.TAILCALL_FRAME:
            addresses.append(hex(frame.pc()))
        frame = frame.older()
    return " ".join(addresses)


def walk(command, path):
    lines = []
    while lines[-3:] != [backtrace()] * 3:
        lines.append(backtrace())
        if "SIGSEGV" in gdb.execute("info program", to_string=True):
            break
        gdb.execute(command, to_string=True)
    with open(path, "w") as file:
        file.writelines(line + "\n" for i, line in enumerate(lines) if i == 0 or line != lines[i - 1])
