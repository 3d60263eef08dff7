"""Writes images.tar.gz: files of many kinds, each followed by what Pillow reads from it.

The answer is NAME.ppm, or an empty NAME.refused. It needs cjpeg, of libjpeg-turbo 3.
For other sizes, give FILE WIDTH HEIGHT, and then run the tests with -images FILE.
"""

import gzip
import io
import itertools
import re
import struct
import subprocess
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

Files = Iterator[tuple[str, bytes]]

OUT = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("images.tar.gz")
W, H = map(int, sys.argv[2:4] or (21, 19))
RANDOM = np.random.default_rng(0)
Y, X, CHANNEL = np.indices((H, W, 4))
WAVES = 128 + 140 * np.sin(X / (2 + CHANNEL) + Y / (5 - CHANNEL))
PIXELS = (WAVES + RANDOM.normal(0, 6, X.shape)).clip(0, 255).astype(np.uint8)
RGBA = Image.fromarray(PIXELS)
RGB = RGBA.convert("RGB")
PALETTE = RANDOM.bytes(768)
XMP = b'<rdf:Description tiff:Orientation="8"/>'


def answer(file: bytes) -> Image.Image:
    """Turns an image as transformers' load_image does, and flattens it as its convert_to_rgb does."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode == "I;16":  # which convert would clip at 255, to nearly all white
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def exif(orientation: int) -> bytes:
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags.tobytes()


def packed(values: np.ndarray, bits: int) -> bytes:
    if bits == 16:
        return values.astype(">u2").tobytes()
    unpacked = np.unpackbits(values.astype(np.uint8).reshape(-1, 1), axis=1)
    return np.packbits(unpacked[:, 8 - bits :]).tobytes()


def indices(bits: int) -> np.ndarray:
    return PIXELS[..., 0] >> (8 - bits)


def cjpeg(flags: str, image: Image.Image = RGB, scans: str = "") -> bytes:
    with tempfile.NamedTemporaryFile("w") as script:
        print(scans, file=script, flush=True)
        command = ["cjpeg", *flags.split(), *["-scans", script.name] * bool(scans)]
        return subprocess.check_output(command, input=saved(image, "PPM"))


def without(file: bytes, marker: int) -> bytes:
    while (at := file.find(bytes([255, marker]), 0, file.find(b"\xff\xda"))) >= 0:
        file = file[:at] + file[at + 2 + int.from_bytes(file[at + 2 : at + 4]) :]
    return file


def jpegs() -> Files:
    for sampling in [
        "1x1",
        "2x1",
        "1x2",
        "2x2",
        "4x1",
        "1x4",
        "3x2",
        "4x2",
        "2x2,2x1,1x1",
        "2x2,1x1,1x2",
        "1x1,2x2,1x1",
        "2x1,2x1,2x1",
    ]:
        yield sampling, cjpeg(f"-sample {sampling}")
    for flags in (
        "-progressive",
        "-restart 1B",
        "-progressive -restart 1",
        "-progressive -restart 2B -sample 2x2,2x1,1x1",
        "-arithmetic",
        "-arithmetic -restart 1B -quality 100",
        "-arithmetic -progressive",
        "-arithmetic -progressive -restart 1 -quality 98",
        "-optimize -quality 100",
        "-quality 3",
        "-rgb",
        "-rgb -sample 2x2",
        "-grayscale",
        "-grayscale -sample 2x2 -progressive",
        "-precision 12",
        "-lossless 4,2 -restart 2",
        "-lossless 1 -grayscale",
        *(f"-lossless {predictor}" for predictor in range(1, 8)),
    ):
        yield flags[1:].replace(" -", ", "), cjpeg(flags)
    for width, height in (1, 1), (4, 3), (5, 2), (16, 16):
        yield f"{width} by {height}", cjpeg("", RGB.crop((0, 0, width, height)))
    yield "a scan each", cjpeg("-restart 3B", scans="0; 1 2;")
    yield (
        "bands",
        cjpeg(
            "",
            scans="0:0 0 0 0; 1 2:0 0 0 0; 2:1 63 0 0; 1:1 63 0 0; 0:1 9 0 0; 0:10 63 0 1;",
        ),
    )

    plain, progressive = cjpeg(""), cjpeg("-progressive")
    yield "webcam frame", without(without(cjpeg("-sample 2x1"), 0xC4), 0xE0)
    yield "RGB by ids", without(cjpeg("-rgb"), 0xEE)
    yield (
        "one id",
        plain.replace(b"\2\x11\1\3\x11\1", b"\1\x11\1\1\x11\1").replace(
            b"\2\x11\3\x11\0", b"\1\x11\1\x11\0"
        ),
    )
    cmyk = saved(
        Image.frombytes("CMYK", (W, H), PIXELS.tobytes()), "JPEG", subsampling=2
    )
    yield "CMYK", cmyk
    yield "CMYK unmarked", without(cmyk, 0xEE)
    yield "YCCK", re.sub(rb"(?s)(Adobe.{6}).", b"\\1\2", cmyk, count=1)
    yield "MPO", saved(RGB, "MPO", save_all=True, append_images=[RGB.rotate(90)])
    yield "junk between", plain.replace(b"\xff\xdb", b"junk\xff\0\xff\xff\xdb")
    yield "junk between scans", progressive.replace(b"\xff\xc4", b"\0\0junk\xff\xc4")
    yield "junk after", plain + b"junk\xff\xd8\xff\xc0"
    yield "no end", plain[:-2] + bytes(16)
    yield "long header", saved(RGB, "JPEG", comment=bytes(30000))
    yield "thumbnail", saved(RGB, "JPEG", exif=exif(1) + cjpeg("", RGB.resize((3, 3))))
    for orientation in range(2, 9):
        yield f"EXIF {orientation}", saved(RGB, "JPEG", exif=exif(orientation))
    yield "XMP", saved(RGB, "JPEG", xmp=XMP)
    yield "EXIF before XMP", saved(RGB, "JPEG", exif=exif(1), xmp=XMP)

    restarts = cjpeg("-restart 1B -sample 1x1")
    yield "scan ends early", plain[:-40] + b"\xff\xd9"
    yield (
        "restart lost",
        re.sub(rb"(?s)\xff\xd2.*?(?=\xff\xd3)", b"", restarts, count=1),
    )
    yield "restart repeated", restarts.replace(b"\xff\xd2", b"\xff\xd1junk\xff\xd2")
    yield "junk before restart", restarts.replace(b"\xff\xd2", b"\xff\0\0\xff\xff\xd2")
    yield "cut off", plain[:-40]
    yield "cut off in header", plain[:100]
    yield "cut off between scans", progressive[: progressive.rfind(b"\xff\xc4")]
    yield "cut off at restart", restarts[: restarts.find(b"\xff\xd2")]
    yield "cut off arithmetic", cjpeg("-arithmetic")[:-20]


def chunk(name: bytes, body: bytes, damage: int = 0) -> bytes:
    return (
        struct.pack(">I", len(body))
        + name
        + body
        + struct.pack(">I", zlib.crc32(name + body) ^ damage)
    )


def png(
    colour: int,
    bits: int,
    *chunks: bytes,
    interlaced: bool = False,
    surplus: bytes = b"",
    tail: bytes = b"",
) -> bytes:
    wide = PIXELS.astype(int) * 256 + PIXELS[::-1]
    values = wide[..., : {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour]] >> (16 - bits)
    adam7 = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    passes = [
        values[y::down, x::across]
        for x, y, across, down in (adam7 if interlaced else [(0, 0, 1, 1)])
    ]
    rows = b"".join(
        b"\0" + packed(row, bits) for part in passes for row in part if row.size
    )
    data = zlib.compress(rows + surplus) + tail
    header = chunk(
        b"IHDR", struct.pack(">IIBBBBB", W, H, bits, colour, 0, 0, interlaced)
    )
    halves = chunk(b"IDAT", data[:9]), chunk(b"IDAT", b""), chunk(b"IDAT", data[9:])
    return b"".join(
        [b"\x89PNG\r\n\x1a\n", header, *chunks, *halves, chunk(b"IEND", b"")]
    )


def pngs() -> Files:
    for colour, depths in {
        0: (1, 2, 4, 8, 16),
        2: (8, 16),
        3: (1, 2, 4, 8),
        4: (8, 16),
        6: (8, 16),
    }.items():
        for bits in depths:
            colours = [chunk(b"PLTE", PALETTE[: 3 << bits])] * (colour == 3)
            yield (
                f"type {colour} of {bits}",
                png(colour, bits, *colours, interlaced=bits in (2, 16)),
            )
    palette, alphas = chunk(b"PLTE", PALETTE[:48]), chunk(b"tRNS", PALETTE[:9])
    yield "transparent index", png(3, 4, palette, alphas)
    yield "transparent grey", png(0, 8, chunk(b"tRNS", b"\0\0"))
    yield "transparent colour", png(2, 8, chunk(b"tRNS", packed(PIXELS[0, 0, :3], 16)))
    yield "tRNS first", png(3, 4, alphas, palette)
    yield "tRNS beside alpha", png(6, 8, chunk(b"tRNS", bytes(6)))
    yield "palette in grey", png(0, 8, palette)
    yield "long palette", png(3, 2, palette)
    yield "index past palette", png(3, 8, palette)
    yield "surplus rows", png(2, 8, surplus=bytes(99))
    yield "surplus interlaced", png(0, 2, interlaced=True, surplus=bytes(9))
    yield "surplus after stream", png(2, 8, tail=bytes(5000))
    plain, bad = png(2, 8), chunk(b"tEXt", b"a\0b", damage=1)
    yield "bad checksum before", png(2, 8, bad)
    yield "bad checksum after", plain[:-12] + bad + plain[-12:]
    yield "bad checksum of data", plain[:-16] + bytes(4) + plain[-12:]
    yield "damaged data", plain[:-20] + bytes(4) + plain[-16:]
    yield "no end", plain[:-20]
    yield "junk after", plain + b"junk" * 9
    yield "cut off", plain[: len(plain) * 2 // 3]
    yield "cut off in header", plain[:20]
    for default in False, True:
        yield (
            f"animated {default}",
            saved(
                RGBA,
                "PNG",
                save_all=True,
                append_images=[RGBA.rotate(90)],
                default_image=default,
            ),
        )
    yield "EXIF", saved(RGB, "PNG", exif=exif(6))
    yield "EXIF last", plain[:-12] + chunk(b"eXIf", exif(5)[6:]) + plain[-12:]
    for squeezed in False, True:
        (magick := PngImagePlugin.PngInfo()).add_text(
            "Raw profile type exif", f"\nexif\n  32\n{exif(3).hex()}\n", squeezed
        )
        yield f"EXIF as text {squeezed}", saved(RGB, "PNG", pnginfo=magick)
        (xmp := PngImagePlugin.PngInfo()).add_itxt(
            "XML:com.adobe.xmp", "<tiff:Orientation>6<", zip=squeezed
        )
        yield f"XMP {squeezed}", saved(RGB, "PNG", pnginfo=xmp)


def gif(
    screen: tuple[int, int] = (W, H),
    corner: tuple[int, int] = (0, 0),
    before: bytes = b"",
    shared: int = 16,
    own: int = 0,
    rows: int = H,
) -> bytes:
    def flags(colours: int) -> int:
        return 0x80 + colours.bit_length() - 2 if colours else 0

    # Codes of 8 bits, with a fresh table before they would grow.
    values = indices(4).tobytes()
    codes = (
        b"".join(b"\x80" + values[i : i + 100] for i in range(0, len(values), 100))
        + b"\x81"
    )
    blocks = b"".join(
        bytes([len(part := codes[i : i + 255])]) + part
        for i in range(0, len(codes), 255)
    )
    header = (
        b"GIF89a"
        + struct.pack("<HHBBB", *screen, flags(shared), 3, 0)
        + PALETTE[: 3 * shared]
    )
    frame = (
        b","
        + struct.pack("<4HB", *corner, W, rows, flags(own))
        + PALETTE[::-1][: 3 * own]
    )
    return header + before + frame + b"\7" + blocks + b"\0;"


def gifs() -> Files:
    yield "interlaced", saved(RGB, "GIF")
    yield "plain", saved(RGB.quantize(4), "GIF", interlace=False)
    animated = saved(
        RGB,
        "GIF",
        save_all=True,
        append_images=[RGB.rotate(90)],
        loop=0,
        comment="a" * 300,
    )
    yield "animated", animated
    yield "second frame lost", animated[:-30]
    clear = b"!\xf9\4\1\0\0\x0f\0"
    yield "transparent", gif(before=clear)
    yield "offset", gif((W + 5, H + 3), (2, 1))
    yield "offset and transparent", gif((W + 5, H + 3), (2, 1), clear)
    yield "past the screen", gif((W, 0), (2, 1))
    yield "own palette", gif(own=16)
    yield "no palette", gif(shared=0)
    yield "index past palette", gif(shared=4, before=clear)
    yield "stray bytes", gif(before=b"\0\0!\x77\2ab\0")
    yield "surplus rows", gif(rows=max(H - 2, 1))
    yield "no end", gif()[:-2]
    yield "cut off", gif()[:-30]
    yield "cut off in header", gif()[:30]


def bmp(
    bits: int,
    header: int = 40,
    masks: tuple[int, ...] = (),
    data: bytes = b"",
    colours: int = 0,
    down: bool = False,
    gap: int = 0,
) -> bytes:
    compression = 3 if masks else {8: 1, 4: 2}[bits] if data else 0
    rows = (
        [packed(row, bits) for row in indices(bits)]
        if bits <= 8
        else [row[:, : bits // 8].tobytes() for row in PIXELS]
    )
    data = data or b"".join(row + bytes(-len(row) % 4) for row in rows)
    info = struct.pack(
        "<IiiHHI12xI4x", header, W, -H if down else H, 1, bits, compression, colours
    )
    info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    if header == 12:
        info = struct.pack("<I4H", header, W, H, 1, bits)
    info += (PALETTE * 2)[
        : (3 if header == 12 else 4) * (colours or (1 << bits) * (bits <= 8))
    ] + bytes(gap)
    return (
        b"BM"
        + struct.pack("<I4xI", 14 + len(info + data), 14 + len(info))
        + info
        + data
    )


def run_lengths(bits: int) -> bytes:
    """Each row is a run, pixels as they are, and a jump."""
    rows = []
    for row in indices(bits):
        literal = packed(row[:6], bits)
        rows.append(
            bytes([W - 9, row[0], 0, 6])
            + literal
            + bytes(len(literal) % 2)
            + b"\0\2\2\0\1\x21\0\0"
        )
    return b"".join(rows) + b"\0\1"


def bmps() -> Files:
    for bits in 1, 4, 8, 16, 24, 32:
        yield f"{bits} bits", bmp(bits)
    for header, bits in itertools.product((12, 52, 56, 64, 108, 124), (4, 24)):
        yield f"{bits} bits, header of {header}", bmp(bits, header)
    yield "16 bits as 565", bmp(16, masks=(0xF800, 0x7E0, 0x1F))
    yield "16 bits as 555", bmp(16, 124, (0x7C00, 0x3E0, 0x1F))
    yield "24 bits with masks", bmp(24, masks=(0xFF0000, 0xFF00, 0xFF))
    yield "XBGR", bmp(32, masks=(0xFF000000, 0xFF0000, 0xFF00))
    yield "BGRX", bmp(32, 108, (0xFF0000, 0xFF00, 0xFF))
    yield "BGRA", bmp(32, 124, (0xFF0000, 0xFF00, 0xFF, 0xFF000000))
    yield "ABGR", bmp(32, 56, (0xFF000000, 0xFF0000, 0xFF00, 0xFF))
    yield "empty masks", bmp(32, 124, (0, 0, 0, 0))
    yield "top down", bmp(24, down=True)
    yield "gap", bmp(8, gap=10)
    yield "idle palette", bmp(24, colours=5)
    yield "long palette", bmp(4, colours=20)
    yield "index past palette", bmp(8, colours=100)
    yield "no offset", bmp(8)[:10] + bytes(4) + bmp(8)[14:]
    yield "offset of palette", bmp(8)[:10] + struct.pack("<I", 54) + bmp(8)[14:]
    yield "last row unpadded", bmp(24)[: len(bmp(24)) - W % 4]
    yield "grey", saved(RGB.convert("L"), "BMP")
    for bits in 4, 8:
        yield f"RLE{bits}", bmp(bits, data=run_lengths(bits))
    yield "RLE8 past palette", bmp(8, data=run_lengths(8), colours=100)
    yield "cut off", bmp(24)[:-40]
    yield "cut off RLE", bmp(8, data=run_lengths(8))[:-40]


def riff(*chunks: tuple[bytes, bytes]) -> bytes:
    return b"".join(
        name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)
        for name, body in chunks
    )


def extended(flags: int, chunks: bytes, margin: int = 0) -> bytes:
    size = (W + margin - 1).to_bytes(3, "little") + (H + margin - 1).to_bytes(
        3, "little"
    )
    return riff(
        (b"RIFF", b"WEBP" + riff((b"VP8X", struct.pack("<I", flags) + size)) + chunks)
    )


def webps() -> Files:
    for (name, image), lossless in itertools.product(
        {"opaque": RGB, "alpha": RGBA}.items(), (False, True)
    ):
        name += " lossless" * lossless
        yield name, (still := saved(image, "WEBP", lossless=lossless))
        yield (
            f"{name} animated",
            saved(
                image,
                "WEBP",
                lossless=lossless,
                save_all=True,
                append_images=[image.rotate(90)],
            ),
        )
        chunks = still[30 if still[12:16] == b"VP8X" else 12 :]
        place = (
            b"".join(n.to_bytes(3, "little") for n in (1, 2, W - 1, H - 1, 50)) + b"\0"
        )
        for flags in 0, 0x10:
            yield (
                f"{name}, flags {flags}",
                extended(flags, riff((b"JUNK", b"odd")) + chunks),
            )
            yield (
                f"{name}, flags {flags}, offset",
                extended(
                    flags | 2,
                    riff((b"ANIM", b"\xff" * 6), (b"ANMF", place + chunks)),
                    6,
                ),
            )
        yield f"cut off {name}", still[:-10]
    yield "coarse", saved(RGBA, "WEBP", quality=5, alpha_quality=20)
    yield "even size", saved(RGB.resize((16, 2)), "WEBP")
    yield "few colours", saved(RGB.quantize(3), "WEBP", lossless=True)
    yield "blank", saved(Image.new("RGB", (W, H), "red"), "WEBP", lossless=True)
    yield "junk after", saved(RGB, "WEBP") + b"junk" * 9
    yield "EXIF", saved(RGB, "WEBP", exif=exif(7))
    yield "XMP", saved(RGB, "WEBP", xmp=XMP)


def main() -> None:
    kinds = {"jpg": jpegs, "png": pngs, "gif": gifs, "bmp": bmps, "webp": webps}
    with (
        gzip.GzipFile(OUT, "wb", mtime=0) as out,
        tarfile.open(fileobj=out, mode="w") as archive,
    ):
        for kind, files in kinds.items():
            for name, file in files():
                try:
                    suffix, want = ".ppm", saved(answer(file), "PPM")
                except (OSError, ValueError):
                    suffix, want = ".refused", b""
                for ending, content in ("", file), (suffix, want):
                    entry = tarfile.TarInfo(f"{name}.{kind}{ending}")
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))


main()
