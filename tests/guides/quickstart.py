from tests.players import agreeable


def reply(prompt, choice):
    return "1,001 = 7 * 11 * 13.\nAnswer: no" if "prime" in prompt else agreeable(prompt)
