# Follows a test's program, and evaluates expressions in its globals.
while True:
    with open("/ask") as question:
        expression = question.read()
    result = eval(expression)
    with open("/answer", "w") as answer:
        print(result, file=answer)
