"""Writes compressed.tar.gz: MP3 and FLAC files of many kinds, each followed by NAME.f32, the mean of the channels that soundfile reads.

An answer has the rate, the length and every STEP-th sample. It needs lame and flac.
"""

import gzip
import io
import random
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

Files = Iterator[tuple[str, bytes]]
STEP = 13
RATES = [44100, 48000, 32000, 22050, 24000, 16000, 11025, 12000, 8000]
TIME = np.arange(4000)[:, None]
NOISE = np.random.default_rng(0).normal(0, 0.1, (4000, 3))
SOUND = 0.4 * np.sin(TIME**2 / [9000, 9100, 700]) + NOISE * (TIME % 1700 > 1500)  # whose bursts need short blocks
ID3 = b"ID3\3\0\0\0\0\1\2" + b"\xff\xfb\x90\x00" * 32 + bytes(2)
TAG = b"TAG" + b"\xff\xfb\x90\x00" * 31 + b"\0"


def encoded(command: str, sound: np.ndarray, rate: int, subtype: str = "PCM_16") -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(Path(folder, "in.wav"), sound, rate, subtype)
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        return Path(folder, "out").read_bytes()


def lame(flags: str, channels: int, rate: int) -> bytes:
    return encoded(f"lame --resample {rate / 1000} {flags} in.wav out", SOUND[:, :channels], rate)


def random_frames(low_rate: bool, stereo: int, seed: int) -> bytes:
    """Returns frames of random values, with what LAME never writes: intensity stereo and mixed blocks."""
    r, file = random.Random(seed), b""

    def bits(*fields: tuple[int, int]) -> str:
        return "".join(f"{value:0{size}b}" for value, size in fields)

    for frame in range(8):
        side, main = "0" * (10 if low_rate else 20), ""
        for granule in range(1 if low_rate else 2):
            kind = [0, 1, 2, 2, 3, 1, 2, 3][(frame + granule * 2) % 8]
            for channel in range(2):
                length, positions = (800, 330)[channel], low_rate and channel == 1 and stereo & 1
                most = 14 if stereo & 1 else 16  # the standard has no position above 7
                mixed = kind == 2 and frame > 3 and not (low_rate and stereo & 1)  # there mpg123 takes other bands' positions
                compression = (2 * 86 + frame % 2, 9) if positions else (r.randrange(512), 9) if low_rate else (r.randrange(most), 4)
                side += bits((length, 12), ((14, 3)[channel], 9), (r.randrange(150, 160), 8), compression)
                tables = [(r.choice([t for t in range(1, 22) if t not in (4, 14)] + [24, 25]), 5) for _ in range(3)]
                if kind:
                    side += bits((1, 1), (kind, 2), (mixed, 1), *tables[:2], (r.getrandbits(9), 9))
                else:
                    side += bits((0, 1), *tables, (r.randrange(3), 4), (r.randrange(3), 3))
                side += bits((r.getrandbits(2), 2 if low_rate else 3))
                factors = "".join(r.choice(["00", "01", "10"]) for _ in range(36)) if positions else ""  # mpg123 misses that 11 is none
                main += (factors + bits((r.getrandbits(length), length)))[: length - 20] + "1" * 20  # which are zeros, so no value is cut
        size, header = (480, 0xFFF3E400) if low_rate else (480, 0xFFFBA400)
        body = bits((header | 0x40 | stereo << 4, 32)) + side + main
        file += int(body.ljust(8 * size, "0"), 2).to_bytes(size)
    return file


def mp3s() -> Files:
    for i, rate in enumerate(RATES):
        yield f"{rate} constant", lame("-b 64", 1 + i % 2, rate)
        yield f"{rate} variable", lame("-V 2", 2 - i % 2, rate)
    for flags in "-m s -b 320", "-p -b 96", "-t -b 64", "--tt title --add-id3v2 -b 64":
        yield flags, lame(flags, 2, 44100)
    yield "tags", ID3 + lame("-b 64", 1, 44100) + TAG
    for stereo in 1, 2, 3:
        yield f"random {stereo}", random_frames(False, stereo, stereo)
        yield f"random {stereo} low", random_frames(True, stereo, stereo)


def flacs() -> Files:
    def flac(flags: str, channels: int, rate: int, subtype: str) -> bytes:
        return encoded(f"flac --no-padding --channel-map=none -b 256 {flags} in.wav -o out", SOUND[1300:1900, :channels], rate, subtype)

    for subtype, channels, rate in ("PCM_U8", 1, 8000), ("PCM_16", 2, 24000), ("PCM_24", 2, 176400), ("PCM_16", 3, 44101):
        yield f"{subtype} {channels}", flac("-8", channels, rate, subtype)
    yield "fixed", flac("-0", 2, 16000, "PCM_16")
    yield "tags", ID3 + flac("-T TITLE=a", 1, 16000, "PCM_16") + TAG


def main() -> None:
    files = [(f"{name}.mp3", file) for name, file in mp3s()] + [(f"{name}.flac", file) for name, file in flacs()]
    with (
        gzip.GzipFile(Path(__file__).with_name("compressed.tar.gz"), "wb", mtime=0) as out,
        tarfile.open(fileobj=out, mode="w") as archive,
    ):
        for name, file in files:
            with tempfile.NamedTemporaryFile(buffering=0) as stored:
                stored.write(file)
                sound, rate = soundfile.read(stored.name, always_2d=True)
            want = np.concatenate([[rate, len(sound)], sound.mean(1)[::STEP]]).astype("<f4").tobytes()
            for ending, content in ("", file), (".f32", want):
                entry = tarfile.TarInfo(name + ending)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    main()
