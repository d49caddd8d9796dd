"""The colours. None of them carries a meaning that a shape or a word does not carry too."""

Colour = tuple[int, int, int]

PAGE = (38, 34, 33)
PAPER = (250, 245, 234)
MUTED = (184, 173, 158)
INK = (36, 27, 23)
GOLD = (255, 200, 87)

# The corral.
SAND = (233, 212, 166)
SAND_DARK = (227, 204, 155)
EARTH = (122, 92, 62)
WOOD = (176, 122, 66)
WOOD_LIGHT = (214, 166, 104)
WOOD_DARK = (72, 46, 26)
GRASS = (92, 168, 96)
GRASS_DARK = (36, 98, 56)

# The bull.
HIDE = (92, 52, 34)
MUZZLE = (226, 168, 138)
HORN = (255, 250, 232)

# Charges and mistakes.
ALARM = (200, 52, 28)
ALARM_LIGHT = (255, 140, 110)

# The robot.
STEEL = (70, 144, 220)
STEEL_DARK = (24, 66, 122)
SCREEN = (16, 30, 52)
GLOW = (150, 240, 255)
