"""What the interpreter runs for the benchmarks: dictionaries, strings, sorting and recursion."""


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def count_words(n: int) -> dict[str, int]:
    counts: dict[str, int] = {}
    for i in range(n):
        for word in f"item {i % 977} of {i * i % 313:x}".upper().split():
            counts[word] = counts.get(word, 0) + 1
    return counts


print(fibonacci(20), sorted(count_words(3300).items(), key=lambda item: -item[1])[:3])
