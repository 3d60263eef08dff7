"""The loops of bench/loops as one would write them in Python. For each it prints the name, the result and the milliseconds."""

import heapq
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable


def randoms(n: int, limit: int) -> list[int]:
    values, x = [], 7
    for _ in range(n):
        x = (x * 1103515245 + 12345) & 0x7FFFFFFF
        values.append((x >> 8) % limit)
    return values


def sieve() -> int:
    size = 1_000_000
    composite, primes = [False] * size, 0
    for n in range(2, size):
        if not composite[n]:
            primes += 1
            for multiple in range(n * n, size, n):
                composite[multiple] = True
    return primes


def product() -> int:
    n = 110
    a = [[float(i * j % 5) for j in range(n)] for i in range(n)]
    total = 0.0
    for i in range(n):
        for j in range(n):
            for k in range(n):
                total += a[i][k] * a[k][j]
    return int(total)


class Vector:
    def __init__(self, x: float, y: float) -> None:
        self.x, self.y = x, y

    def plus(self, w: "Vector") -> "Vector":
        return Vector(self.x + w.x, self.y + w.y)

    def times(self, s: float) -> "Vector":
        return Vector(self.x * s, self.y * s)


def orbit() -> int:
    position, speed = Vector(1, 0), Vector(0, 1)
    for _ in range(100_000):
        r = math.hypot(position.x, position.y)
        speed = speed.plus(position.times(-0.001 / (r * r * r)))
        position = position.plus(speed.times(0.001))
    return int(position.x * 1000)


def fibonacci(n: int = 28) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def closures() -> int:
    total = 0
    for i in range(100_000):

        def add(n: int, i: int = i) -> None:
            nonlocal total
            total += n ^ i

        for n in range(4):
            add(n)
    return total


def iterators() -> int:
    values, total = randoms(100_000, 1000), 0
    for start in range(0, len(values), 20):
        window = values[start : start + 20]
        for _ in range(8):
            for i in reversed(range(len(window))):
                total += i * window[i]
    return total


class Square:
    def __init__(self, side: int) -> None:
        self.side = side

    def area(self) -> int:
        return self.side * self.side


class Rectangle:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height

    def area(self) -> int:
        return self.width * self.height


def interfaces() -> int:
    shapes: list[Square | Rectangle] = []
    for i in range(30_000):
        shapes += [Square(i % 9), Rectangle(i % 7, 3)]
    total = 0
    for _ in range(10):
        for shape in shapes:
            if isinstance(shape, Square):
                total += 1
            total += shape.area()
    return total


class Locked:
    def __init__(self) -> None:
        self.lock, self.n = threading.Lock(), 0

    def add(self, n: int) -> None:
        with self.lock:
            self.n += n


def deferred() -> int:
    counter = Locked()
    for i in range(200_000):
        counter.add(i)
    return counter.n


def counting() -> int:
    words = [f"w{n}" for n in randoms(100_000, 3000)]
    counts: Counter[str] = Counter()
    for i in range(len(words) - 1):
        counts[words[i]] += 1
        counts[words[i] + " " + words[i + 1]] += 1
    return len(counts) + max(counts.values())


def runes() -> int:
    return "".join([c.lower() for c in "Größe, 42 apples & a pear! " * 25_000 if c.isalpha()]).count("a")


def formatted() -> int:
    return sum(len(f"step {i}: loss {1 / (i + 1):.3f}") for i in range(100_000))


def parse() -> int:
    total = 0
    for line in ("12,7,301,5\n" * 60_000).splitlines():
        for field in line.split(","):
            total += int(field)
    return total


def maze() -> int:
    n = 250
    steps, queue = {(0, 0): 0}, deque([(0, 0)])
    while queue:
        p = px, py = queue.popleft()
        for q in (px + 1, py), (px - 1, py), (px, py + 1), (px, py - 1):
            x, y = q
            if q not in steps and 0 <= x < n and 0 <= y < n and (x % 4 != 2 or y % 9 == x % 9):
                steps[q] = steps[p] + 1
                queue.append(q)
    return len(steps) + steps.get((n - 1, n - 1), 0)


class Node:
    def __init__(self, key: int) -> None:
        self.key = key
        self.left: Node | None = None
        self.right: Node | None = None


def insert(node: Node | None, key: int) -> Node:
    if node is None:
        return Node(key)
    if key < node.key:
        node.left = insert(node.left, key)
    else:
        node.right = insert(node.right, key)
    return node


def search_tree() -> int:
    root = None
    for key in randoms(40_000, 1 << 20):
        root = insert(root, key)
    assert root and root.left
    return root.left.key


def sorting() -> int:
    points = [(n, i) for i, n in enumerate(randoms(40_000, 1000))]
    points.sort(key=lambda p: (-p[0], p[1]))
    return points[len(points) // 2][1]


def smallest() -> int:
    queue: list[int] = []
    total = 0
    for n in randoms(60_000, 1 << 20):
        heapq.heappush(queue, n)
        if len(queue) > 100:
            total += heapq.heappop(queue)
    return total


LOOPS: dict[str, Callable[[], int]] = {
    "sieve": sieve, "product": product, "orbit": orbit, "recursion": fibonacci,
    "closures": closures, "iterators": iterators, "interfaces": interfaces, "deferred": deferred,
    "counting": counting, "runes": runes, "format": formatted, "parse": parse,
    "maze": maze, "searchtree": search_tree, "sorting": sorting, "heap": smallest,
}  # fmt: skip

if __name__ == "__main__":
    for name, loop in LOOPS.items():
        start = time.perf_counter()
        result = loop()
        print(name, result, (time.perf_counter() - start) * 1000)
