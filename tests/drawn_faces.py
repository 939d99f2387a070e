"""Cartoon faces that OpenCV's detector accepts, whose brows rise (AU1) and mouths smile (AU12)."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def face(brows=0, smile=0, person=0, side=120):
    """An image that the face fills."""
    skin, eyes, mouth = np.random.default_rng(person).uniform([160, -2, -2], [215, 2, 2])
    image = Image.new("L", (120, 120), 110)
    pen = ImageDraw.Draw(image)
    pen.ellipse((8, -15, 112, 128), int(skin))
    for x in (38 - eyes, 82 + eyes):
        pen.ellipse((x - 15, 37, x + 15, 55), int(skin) - 50)
        pen.ellipse((x - 8, 42, x + 8, 51), 30)
        pen.line((x - 13, 33 - 9 * brows, x + 13, 33 - 9 * brows), 70, 4)
    pen.line((60, 45, 60, 70), int(skin) + 30, 8)
    pen.ellipse((49, 72, 71, 79), int(skin) - 70)
    x = np.linspace(-1, 1, 9)
    lips = np.column_stack([60 + (18 + 5 * smile) * x, 96 + mouth + smile * (4 - 11 * x**2)])
    pen.line(lips.ravel().tolist(), 60, 6)
    return image.filter(ImageFilter.GaussianBlur(2)).resize((side, side))


def photo(*faces, size=(260, 180)):
    """An RGB image with each (face, x, y) on a plain wall."""
    image = Image.new("RGB", size, (110, 110, 110))
    for own, x, y in faces:
        image.paste(own, (x, y))
    return image


def corpus(people=6, frames=12, side=24, first=0):
    """The arrays of an `.npz`. Every combination of the two units is as common as any other."""
    rng = np.random.default_rng(first)
    rows = [(i % 2, i // 2 % 2, first + p) for p in range(people) for i in range(frames)]
    images = np.stack([face(*row, side) for row in rows]) + rng.normal(
        0, 3, (len(rows), side, side)
    )
    return {
        "images": images.clip(0, 255).astype(np.uint8),
        "intensity": 3 * np.array(rows)[:, :2],
        "aus": np.array([1, 12]),
        "subject": np.array(rows)[:, 2],
    }


def video(path, images, codec="MJPG"):
    import cv2

    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 10, images[0].size)
    for image in images:
        writer.write(np.asarray(image.convert("RGB")))
    writer.release()
    return path
