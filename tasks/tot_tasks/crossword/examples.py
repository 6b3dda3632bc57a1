"""A few puzzles that need no file. The first two are well-known word squares, with our clues."""

EXAMPLES = (
    {
        "across": [
            "Organ that pumps blood",
            "Glowing bit of a dying fire",
            "Treat cruelly",
            "Sticky stuff from a pine",
            "General direction of change",
        ],
        "down": [
            "Red suit symbol that stands for love",
            "Hot coal left in the ashes",
            "Misuse, as power",
            "What amber once was",
            "Passing fashion",
        ],
        "solution": ["HEART", "EMBER", "ABUSE", "RESIN", "TREND"],
    },
    {
        "across": [
            "Ace or king, in a deck",
            "Length times width",
            "Back end",
            "Pointed thing thrown at a board",
        ],
        "down": [
            "Birthday greeting sent by post",
            "Region",
            "Bring up, as children",
            "Move suddenly and fast",
        ],
        "solution": ["CARD", "AREA", "REAR", "DART"],
    },
    {
        "grid": ["_____", "_#_#_", "_____", "_#_#_", "_____"],
        "across": ["Sandy shore", "Fruit of the oak", "Follow as a result"],
        "down": [
            "Support for teeth or a knee",
            "Tiny units of matter",
            "Joint that a door swings on",
        ],
        "solution": ["BEACH", "R#T#I", "ACORN", "C#M#G", "ENSUE"],
    },
)
