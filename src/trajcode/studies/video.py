"""Lossless video codecs as peers, through PyAV. What is no video goes to xz."""

import importlib
import io
import lzma

import numpy as np

from trajcode.columns import Array
from trajcode.formats.npy import raw

# By codec, and by whether frames have colour: the encoder, its pixel format and its options.
_ENCODERS = {
    ("ffv1", False): ("ffv1", "gray", {"coder": "range_tab", "context": "1", "g": "100000"}),
    ("ffv1", True): ("ffv1", "bgr0", {"coder": "range_tab", "context": "1", "g": "100000"}),
    ("libx264", False): ("libx264", "gray", {"qp": "0", "color_range": "pc"}),
    ("libx264", True): ("libx264rgb", "rgb24", {"qp": "0"}),
}


def pack(frames: Array, codec: str) -> bytes:
    if not _is_video(frames):
        return lzma.compress(raw(frames))
    av, file = importlib.import_module("av"), io.BytesIO()
    encoder, pixels, options = _ENCODERS[codec, frames.ndim == 4]
    with av.open(file, "w", "nut") as container:
        stream = container.add_stream(encoder, 25, options)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt, stream.thread_count = pixels, 1
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, _pixel_format(frames))))
        container.mux(stream.encode())
    return file.getvalue()


def unpack(data: bytes, like: Array) -> Array | bytes:
    if not _is_video(like):
        return lzma.decompress(data)
    with importlib.import_module("av").open(io.BytesIO(data)) as container:
        container.streams.video[0].thread_count = 1
        frames = container.decode(video=0)
        if like.ndim == 4:
            return np.stack([frame.to_ndarray(format="rgb24") for frame in frames])
        # Converting to grey could change the range, so the first plane is taken as it is.
        planes = (frame.planes[0] for frame in frames)
        rows = [np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size) for plane in planes]
        return np.stack([image[: like.shape[1], : like.shape[2]] for image in rows])


def _is_video(array: Array) -> bool:
    shaped = array.ndim == 3 or (array.ndim == 4 and array.shape[3] == 3)
    return shaped and array.dtype == np.uint8 and min(array.shape[1:3]) >= 16


def _pixel_format(frames: Array) -> str:
    return "rgb24" if frames.ndim == 4 else "gray"
