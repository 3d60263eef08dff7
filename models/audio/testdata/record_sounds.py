"""Writes sounds.tar.gz: WAV files of many kinds, each followed by what soundfile reads from it.

The answer is NAME.f32, the mean of the channels, or an empty NAME.refused. It needs sox.
"""

import gzip
import io
import itertools
import struct
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

Files = Iterator[tuple[str, bytes]]

RATE = 8000
RANDOM = np.random.default_rng(0)
TIME = np.arange(1100)[:, None]
TONES = np.sin(TIME**2 / [4000, 900, 300]) * (TIME / 800) ** 3
SOUND = (TONES + RANDOM.normal(0, 0.002, TONES.shape)).clip(-1, 0.999)
SHORT = SOUND[800:830]
NOISE = RANDOM.bytes(480)


def written(
    sound: np.ndarray, subtype: str, kind: str = "WAV", endian: str = "FILE"
) -> bytes:
    soundfile.write(file := io.BytesIO(), sound, RATE, subtype, endian, kind)
    content = file.getvalue()
    if (at := content.find(b"PEAK")) >= 0:  # which holds the time
        content = content[: at + 12] + bytes(4) + content[at + 16 :]
    return content


def sox(flags: str, sound: np.ndarray) -> bytes:
    with tempfile.NamedTemporaryFile(suffix=".wav") as out:
        command = ["sox", "-V1", "-D", "-t", "wav", "-", *flags.split(), out.name]
        subprocess.run(command, input=written(sound, "PCM_16"), check=True)
        return out.read()


def chunk(name: bytes, body: bytes, size: int | None = None) -> bytes:
    length = struct.pack("<I", len(body) if size is None else size)
    return name + length + body + bytes(len(body) % 2)


def wave(*chunks: bytes, size: int | None = None) -> bytes:
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks), size)


def form(
    bits: int, frame: int, channels: int = 1, code: int = 1, more: bytes = b""
) -> bytes:
    fields = struct.pack("<HHIIHH", code, channels, RATE, RATE * frame, frame, bits)
    return chunk(b"fmt ", fields + more)


def encodings() -> Files:
    kinds = [("WAV", "LITTLE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")]
    for (kind, endian), subtype in itertools.product(
        kinds, soundfile.available_subtypes("RF64")
    ):
        yield f"{subtype} {kind} {endian}", written(SHORT, subtype, kind, endian)
    for subtype, channels in itertools.product(
        ("IMA_ADPCM", "MS_ADPCM", "GSM610"), (1, 2)
    ):
        if (subtype, channels) != ("GSM610", 2):
            yield (
                f"{subtype} {channels}",
                (file := written(SOUND[:, :channels], subtype)),
            )
            yield (
                f"{subtype} {channels} RIFX",
                written(SOUND[:, :channels], subtype, endian="BIG"),
            )
            yield f"{subtype} {channels} cut off", file[:-24]
    for flags in "-e ima-adpcm", "-e ms-adpcm", "-e gsm-full-rate -c 1":
        yield f"sox {flags}", sox(flags, SOUND[:, :2])
    for flags in "-b 24", "-b 24 -B -t wavpcm", "-e a-law", "-e float -b 64 -B":
        yield f"sox {flags}", sox(flags, SHORT)
    yield "sox GSM in odd blocks", sox("-e gsm-full-rate", SOUND[:900, 0])
    for code in 6, 7:
        yield (
            f"every code of {code}",
            wave(form(8, 1, code=code), chunk(b"data", bytes(range(256)))),
        )
    yield (
        "GSM noise",
        wave(form(0, 65, code=0x31, more=b"\2\0\x40\1"), chunk(b"data", NOISE[:390])),
    )


def headers() -> Files:
    mono, data, tags = form(16, 2), chunk(b"data", NOISE[:48]), chunk(b"LIST", b"INFO")
    for bits, frame in (
        (4, 1),
        (12, 2),
        (20, 3),
        (16, 0),
        (16, 4),
        (16, 1),
        (8, 2),
        (64, 8),
        (40, 5),
    ):
        yield f"{bits} bits in {frame} bytes", wave(form(bits, frame), data)
    padded = (SOUND[:, :2] * 2**31).astype("<i4") >> 8 << 8
    yield "24 bits in 4 bytes", wave(form(24, 8, 2), chunk(b"data", padded.tobytes()))
    yield "stereo with a mono frame", wave(form(16, 2, 2), data)
    yield "A-law of 16 bits", wave(form(16, 1, code=6), data)
    guid = bytes.fromhex("000000001000800000aa00389b71")
    valid = struct.pack("<HHIH", 22, 24, 4, 1) + guid
    yield "24 valid bits of 32", wave(form(32, 4, code=0xFFFE, more=valid), data)
    yield "long format", wave(form(16, 2, more=bytes(9)), data)
    yield (
        "odd chunks",
        wave(chunk(b"JUNK", b"odd"), mono, chunk(b"note", b"a"), data, tags),
    )
    yield "odd data", wave(form(8, 1), chunk(b"data", NOISE[:47]), tags)
    yield "half a frame", wave(form(16, 4, 2), chunk(b"data", NOISE[:46]))
    yield "wrong fact", wave(mono, chunk(b"fact", struct.pack("<I", 3)), data)
    yield "ID3 first", b"ID3\3\0\0\0\0\1\2" + bytes(130) + wave(mono, data)
    yield "ID3 last", wave(mono, data) + b"TAG" + bytes(125)
    yield "empty", wave(mono, chunk(b"data", b""))
    yield "empty with tags", wave(mono, chunk(b"data", b""), tags)
    yield "short RIFF", wave(mono, data, size=40)
    for size in 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF:
        yield (
            f"streamed {size:x}",
            wave(mono, chunk(b"data", NOISE[:48], size), size=size),
        )
    yield "never closed", wave(mono, chunk(b"data", NOISE[:48], 0), size=8)
    yield "cut off", wave(mono, data)[:-9]
    yield "RF64 cut off", written(SHORT, "PCM_24", "RF64")[:-20]
    yield "cut off in header", wave(mono, data)[:30]


def main() -> None:
    path = Path(__file__).with_name("sounds.tar.gz")
    with (
        gzip.GzipFile(path, "wb", mtime=0) as out,
        tarfile.open(fileobj=out, mode="w") as archive,
    ):
        for name, file in itertools.chain(encodings(), headers()):
            try:
                with tempfile.NamedTemporaryFile(buffering=0) as stored:
                    stored.write(file)
                    sound, _ = soundfile.read(stored.name, always_2d=True)
                suffix, want = ".f32", sound.mean(1).astype("<f4").tobytes()
            except soundfile.LibsndfileError:
                suffix, want = ".refused", b""
            for ending, content in ("", file), (suffix, want):
                entry = tarfile.TarInfo(f"{name}.wav{ending}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))


main()
