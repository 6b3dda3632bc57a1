def reply(prompt, choice):
    return "17 * 23 = 340 + 51 = 391.\nAnswer: 391"
