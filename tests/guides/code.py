from pathlib import Path

MIDDLE = "def median(numbers):\n    return sorted(numbers)[len(numbers) // 2]"
MEDIAN = """\
def median(numbers):
    ordered, middle = sorted(numbers), len(numbers) // 2
    return (ordered[middle] + ordered[~middle]) / 2"""
CENTS = "def cents(amount):\n    return {}(amount * 100)\n"
PROJECT = {
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload",
    "src/money.py": CENTS.format("int"),
    "tests/test_money.py": (
        "from money import cents\n"
        "def test_whole(): assert cents(2) == 200\n"
        "def test_fraction(): assert cents(0.29) == 29"
    ),
}


def prepare(server):
    for name, text in PROJECT.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def reply(prompt, choice):
    if "rounding" in prompt:
        return f"```python\n{CENTS.format('round')}```"
    return f"```python\n{MEDIAN if 'is wrong' in prompt or choice else MIDDLE}\n```"
