"""Export the paper's networks, and a few other common ones, to ONNX.

Run it through `./dev export`, which provides PyTorch in an environment of its own.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
import torchvision

SEED = 0
OPSET = 17


@dataclass(frozen=True)
class Network:
    """How to build one network. `build` takes whether to fetch trained weights."""

    build: Callable[[bool], torch.nn.Module]
    input_shape: tuple[int, ...]


def from_timm(name: str, side: int) -> Network:
    return Network(lambda trained: timm.create_model(name, pretrained=trained), (1, 3, side, side))


def googlenet(trained: bool) -> torch.nn.Module:
    if trained:
        return torchvision.models.googlenet(weights="DEFAULT", transform_input=False)
    return torchvision.models.googlenet(aux_logits=False, init_weights=False)


NETWORKS = {
    "googlenet": Network(googlenet, (1, 3, 224, 224)),
    "inception-v3": from_timm("inception_v3", 299),
    "inception-v4": from_timm("inception_v4", 299),
    "inception-resnet-v2": from_timm("inception_resnet_v2", 299),
    "resnet-50": from_timm("resnet50", 224),
    "mobilenet-v3": from_timm("mobilenetv3_large_100", 224),
    "vit-tiny": from_timm("vit_tiny_patch16_224", 224),
}


def find_network(name: str) -> Network:
    """A name from NETWORKS, or `timm/NAME` for any of timm's."""
    if name in NETWORKS:
        return NETWORKS[name]
    short = name.removeprefix("timm/")
    if short != name and timm.is_model(short):
        config = timm.models.get_pretrained_cfg(short)
        return from_timm(short, config.input_size[-1] if config else 224)
    raise LookupError(f"unknown network {name!r}; choose from {', '.join(NETWORKS)} or timm/NAME")


def settle_batch_norms(module: torch.nn.Module, shape: tuple[int, ...]) -> None:
    """Give untrained batch norms the statistics of random images.

    With default statistics the signal dies out or blows up with depth. The outputs then hardly
    depend on the input, and comparing them would show nothing.
    """
    norms = [m for m in module.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    if not norms:
        return
    module.eval()
    for norm in norms:
        norm.train()
        norm.momentum = 1.0
        torch.nn.init.uniform_(norm.weight, 0.5, 1.0)
        torch.nn.init.uniform_(norm.bias, 0.1, 0.5)
    images = torch.randn(2, *shape[1:]) if len(shape) == 4 else torch.randn(shape)
    module(images)


def export(network: Network, trained: bool, path: Path) -> None:
    torch.manual_seed(SEED)
    module = network.build(trained)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not trained:
            settle_batch_norms(module, network.input_shape)
        partial = path.with_suffix(".partial")
        torch.onnx.export(
            module.eval(),
            (torch.randn(network.input_shape),),
            str(partial),
            input_names=["x"],
            output_names=["y"],
            opset_version=OPSET,
            dynamo=False,
        )
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev export", description=__doc__.splitlines()[0])
    parser.add_argument(
        "names", nargs="*", help=f"default: all of {', '.join(NETWORKS)}; or timm/NAME"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("models"), help="folder")
    parser.add_argument("--trained", action="store_true", help="download trained weights")
    args = parser.parse_args()
    try:
        networks = {name: find_network(name) for name in args.names or NETWORKS}
    except (LookupError, RuntimeError) as error:
        parser.error(str(error))
    args.output.mkdir(parents=True, exist_ok=True)
    for name, network in networks.items():
        path = args.output / f"{name.removeprefix('timm/')}.onnx"
        try:
            export(network, args.trained, path)
        except OSError as error:
            print(f"cannot export {name}: {error}", file=sys.stderr)
            return 1
        print(path)
    return 0


if __name__ == "__main__":
    sys.exit(main())
