"""The colours. None of them carries a meaning that a shape or a word does not carry too."""

Colour = tuple[int, int, int]

PAGE = (38, 34, 33)
PAPER = (250, 245, 234)
MUTED = (184, 173, 158)
INK = (36, 27, 23)
GOLD = (255, 200, 87)

SAND, SAND_DARK = (233, 212, 166), (227, 204, 155)
EARTH = (122, 92, 62)
WOOD, WOOD_LIGHT, WOOD_DARK = (176, 122, 66), (214, 166, 104), (72, 46, 26)
GRASS, GRASS_DARK = (92, 168, 96), (36, 98, 56)

HIDE, MUZZLE, HORN = (92, 52, 34), (226, 168, 138), (255, 250, 232)
ALARM, ALARM_LIGHT = (200, 52, 28), (255, 140, 110)
STEEL, STEEL_DARK, SCREEN, GLOW = (70, 144, 220), (24, 66, 122), (16, 30, 52), (150, 240, 255)
