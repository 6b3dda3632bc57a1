def reply(prompt, choice):
    if prompt.startswith("Plan how"):
        return '["program_generator", "program_verifier", "program_executor", "answer_generator"]'
    if prompt.startswith("Write a short Python program"):
        return "```python\nans = 35 + 19\n```"
    return "35 + 19 = 54.\nAnswer: 54"
