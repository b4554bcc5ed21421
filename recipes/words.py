"""Print a vocabulary for the renderer, commonest first: python -m recipes.words > words.txt

It is English with some words that have Latin-1 letters, from the package wordfreq.
"""

from wordfreq import top_n_list

ENGLISH_WORDS = 70_000
LANGUAGES, SEARCHED_WORDS = ("de", "es", "fr", "is", "it", "nb", "pt", "sv"), 8000
FIRST_ACCENTED_RANK, ACCENTED_SPACING = 3000, 250  # about one drawn word in twenty then has such a letter


def is_accented(word: str) -> bool:
    return word.isalpha() and not word.isascii() and max(word.upper()) <= "ÿ"


if __name__ == "__main__":
    ranked = list(enumerate(word for word in top_n_list("en", ENGLISH_WORDS) if word.isascii() and word[0].isalpha()))
    for language in LANGUAGES:
        accented = filter(is_accented, top_n_list(language, SEARCHED_WORDS))
        ranked += [(FIRST_ACCENTED_RANK + ACCENTED_SPACING * rank, word) for rank, word in enumerate(accented)]
    print(*(word for _, word in sorted(ranked)), sep="\n")
