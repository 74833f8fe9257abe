"""The codec of mixed streams: it puts each stream's steps in order, and other codecs code them."""

from trajcode.codecs.streams.decoding import column_bytes, open_group
from trajcode.codecs.streams.encoding import offer

__all__ = ["column_bytes", "offer", "open_group"]
