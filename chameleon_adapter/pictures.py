"""Reading pictures."""

import io
from os import PathLike

from tot import Image, InputError
from tot.reading import read_bytes

_LONGEST_SIDE = 2048
_ORIENTATION = 0x0112


def read_image(path: str | PathLike[str]) -> Image:
    """Read and check a picture. It comes back upright, opaque, and as PNG or JPEG."""
    from PIL import Image as Pillow
    from PIL import ImageOps, UnidentifiedImageError

    data = read_bytes(path)
    try:
        picture = Pillow.open(io.BytesIO(data))
        picture.load()
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a picture; save it as PNG or JPEG") from None
    except (OSError, SyntaxError, ValueError, Pillow.DecompressionBombError) as error:
        raise InputError(f"the picture {path} is broken: {error}") from None
    kind = "JPEG" if picture.format in ("JPEG", "MPO") else "PNG"
    is_plain = picture.mode in ("RGB", "L") and not picture.has_transparency_data
    is_upright = picture.getexif().get(_ORIENTATION, 1) == 1
    if picture.format != kind or not (is_plain and is_upright) or max(picture.size) > _LONGEST_SIDE:
        upright = ImageOps.exif_transpose(picture)
        if upright.mode.startswith("I;16"):
            upright = upright.convert("I").point(lambda level: level / 256)
        upright = upright.convert("RGBA")
        # Servers drop the alpha channel, which leaves black text on black.
        flat = Pillow.alpha_composite(Pillow.new("RGBA", upright.size, "white"), upright)
        flat.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        buffer = io.BytesIO()
        flat.convert("RGB").save(buffer, kind, quality=90)
        data = buffer.getvalue()
    return Image(data, f"image/{kind.lower()}")
