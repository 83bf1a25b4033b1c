"""How large the sets and networks are, and how long each network trains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    side: int  # of extragalactic patches
    extragalactic: tuple[int, int]  # patches to train on, and to test on
    bmodes: int  # patches to train on
    refsky: int  # patches to test on
    unet: str  # the options of the recipes `paper` and `direct`
    unet_minutes: float
    default_minutes: float
    dust_minutes: float  # for the default network on varied dust
    steps: int | None = None  # replaces all the minutes
    most_patches: int | None = None

    def patches(self, count: int) -> int:
        return min(count, self.most_patches or count)


SIZES = {
    "quick": Size(
        side=128,
        extragalactic=(256, 32),
        bmodes=320,
        refsky=12,
        unet="--width 8 --depth 3 --batch 8 --crop 64",
        unet_minutes=0.2,
        default_minutes=0.2,
        dust_minutes=2.5,
    ),
    "short": Size(
        side=128,
        extragalactic=(1152, 64),
        bmodes=1348,
        refsky=32,
        unet="--width 16 --depth 3 --batch 8 --crop 64",
        unet_minutes=5,
        default_minutes=1,
        dust_minutes=2.5,
    ),
    "full": Size(
        side=256,
        extragalactic=(1152, 128),
        bmodes=1348,
        refsky=128,
        unet="",
        unet_minutes=240,
        default_minutes=10,
        dust_minutes=10,
    ),
}
