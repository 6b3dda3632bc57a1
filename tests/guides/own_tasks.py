import re

ORDER = ["keynote", "quiz", "panel", "demo"]
MEDIAN = "s = sorted(n)\n    return (s[len(s) // 2] + s[~(len(s) // 2)]) / 2"


def reply(prompt, choice):
    if "median" in prompt:
        body = MEDIAN if "This attempt fails" in prompt else "return sorted(n)[len(n) // 2]"
        return f"Sure:\n```python\ndef median(n):\n    {body}\n```"
    if "slogan" in prompt:
        best = re.search(r"Choice (\d+):\nSlogan 7", prompt)
        return f"Best choice: {best[1]}" if best else f"Slogan {choice}"
    if "Can this beginning" in prompt:
        begun = prompt.rpartition("rule?\n")[2].split()
        return "likely" if begun == ORDER[: len(begun)] else "impossible"
    if "List them in order" in prompt:
        return "Answer: " + ", ".join(ORDER if choice == 3 else sorted(ORDER))
    return "These could be next:\n1. Demo\n2. Keynote\n3. Panel\n4. Quiz\n5. Lunch"
