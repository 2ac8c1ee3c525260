# For gdb on a core: compares the crashed thread's stack, frame by frame, with the one in why.json.
import json

import gdb

LONGEST_CALL = 8
# Of a stack that overflowed, a bundle has only the innermost part.
MAX_FRAMES = 200


def their_frames():
    """The addresses from the fault outward. The core also has the frames of the crash handler."""
    addresses, frame = [], gdb.newest_frame()
    while frame and len(addresses) < MAX_FRAMES:
        if frame.type() == gdb.SIGTRAMP_FRAME:
            addresses = []
        elif frame.type() == gdb.NORMAL_FRAME:
            addresses.append(frame.pc())
        frame = frame.older()
    return addresses


gdb.execute("set backtrace past-main on")
with open("why.json") as file:
    stack = json.load(file)["thread"]["stack"]
ours = [frame for frame in stack for _ in range(frame["count"])][:MAX_FRAMES]
theirs = their_frames()

# gdb has return addresses where ptd has the calls before them. Beyond JIT code and V8's built-ins, which have
# no unwind tables, gdb only guesses.
jit = next((i for i, frame in enumerate(ours) if frame.get("jit") or "Builtins_" in frame["function"]), None)
if jit is not None:
    ours, theirs = ours[: jit + 1], theirs[: jit + 1]
agree = len(ours) == len(theirs) and all(
    0 <= address - int(frame["address"], 16) <= LONGEST_CALL for frame, address in zip(ours, theirs)
)
if not agree:
    raise gdb.GdbError(f"ptd has {[frame['address'] for frame in ours]}, but gdb has {[hex(a) for a in theirs]}")
print(f"{len(ours)} frames, as in gdb" + ("" if jit is None else ", up to generated code"))
