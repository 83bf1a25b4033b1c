"""The networks against PyTorch."""

import time
from argparse import Namespace
from collections.abc import Callable

import torch
from measure import patches, timed
from torch import nn


def block(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(outputs)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """The paper's network: 32 channels at the top, and five downsamplings."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32 << level for level in range(6)]
        self.down = nn.ModuleList(map(block, [4, *widths], widths))
        self.rise = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 3, 2, 1, 1) for w in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * w, w) for w in widths[-2::-1])
        self.out = nn.Conv2d(32, 1, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for down in self.down:
            skips.append(down(nn.functional.avg_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for rise, up in zip(self.rise, self.up, strict=True):
            x = up(torch.cat([rise(x), skips.pop()], 1))
        return self.out(x)


def seconds_each(work: Callable[[], object], repeats: int) -> float:
    work()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def pytorch_step(layout: torch.memory_format, bfloat16: bool) -> float:
    network = UNet().to(memory_format=layout)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    maps = torch.randn(32, 4, 128, 128).contiguous(memory_format=layout)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = (network(maps).float() - maps[:, :1]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return seconds_each(step, 1)


def step(args: Namespace) -> None:
    """A training step of the paper's network, on 32 patches of 128 x 128."""
    train = ("skysift", "train", patches(args.folder, 18, 128), "--recipe", "paper")
    train += ("--device", "cpu", "--checkpoint-seconds", 1e6, "-o", args.folder / "paper.h5")
    short, long = (timed(*train, "--steps", steps).seconds for steps in (1, 3))
    ours = (long - short) / 2
    print(f"skysift: {ours:.2f} s a step, with a validation")
    rivals = {"as written": (torch.contiguous_format, False)}
    rivals["channels-last"] = (torch.channels_last, False)
    if torch.cpu._is_avx512_bf16_supported():
        rivals["channels-last, bfloat16"] = (torch.channels_last, True)
    else:
        print("this CPU has no bfloat16, so both use float32")
    for name, settings in rivals.items():
        theirs = pytorch_step(*settings)
        print(f"PyTorch {name}: {theirs:.2f} s, {theirs / ours:.2f} times skysift's")


def clean(args: Namespace) -> None:
    """Cleaning patches of 256 x 256, files in to file out, against the paper's network alone."""
    maps, model = patches(args.folder, 256, 256), args.folder / "default.h5"
    timed("skysift", "train", maps, "--steps", 200, "-o", model)
    command = ("skysift", "clean", maps, "--model", model, "--device", "cpu")
    ours = timed(*command, "-o", args.folder / "cleaned.h5").seconds / 256
    network, batch = UNet().eval(), torch.randn(4, 4, 256, 256)
    with torch.no_grad():
        theirs = seconds_each(lambda: network(batch), 2) / len(batch)
    print(
        f"skysift {1e3 * ours:.1f} ms a patch, PyTorch {1e3 * theirs:.0f} ms: {theirs / ours:.1f} times"
    )
