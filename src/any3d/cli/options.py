"""Options that several commands take."""

import argparse
from collections.abc import Callable

import torch


def add_device_option(parser: argparse.ArgumentParser) -> None:
    help_text = "cpu, cuda or cuda:N; PyTorch calls AMD GPUs cuda too (default: %(default)s)"
    parser.add_argument("--device", type=parse_device, default=default_device(), help=help_text)


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def parse_device(text: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    name = "cuda:0" if text == "cuda" else text
    if name not in ("cpu", *gpus):
        raise argparse.ArgumentTypeError(f"PyTorch {torch.__version__} sees {', '.join(['cpu', *gpus])}; got {text!r}")
    return torch.device(name)


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} to {most}, got {text!r}")
        return int(text)

    return parse
