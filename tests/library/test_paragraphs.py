from hibiki_infer import Word
from hibiki_infer.paragraphs import to_paragraphs


def said(text, at, channel=None):
    """Words of 0.4 s each from that second of the source, and 9 s later in the English."""
    starts = [at + 0.4 * index for index in range(len(text.split()))]
    return [
        Word(word, start + 9, start + 9.4, channel, start, start + 0.4)
        for word, start in zip(text.split(), starts, strict=True)
    ]


def test_a_paragraph_starts_after_a_pause_with_its_source_time():
    words = (
        said("Good day.", 0.9) + said("We are, well,", 3.5) + said("late", 7) + said("So.", 3700)
    )

    assert (
        to_paragraphs(words) == "[0:00] Good day.\n\n[0:03] We are, well, late\n\n[1:01:40] So.\n"
    )
    assert to_paragraphs([]) == ""


def test_unbroken_speech_is_broken_at_sentences():
    sentences = to_paragraphs(said("One two three four five six seven. " * 40, 0)).split("\n\n")
    unpunctuated = to_paragraphs(said("la " * 400, 0)).split("\n\n")

    assert [paragraph.count(".") for paragraph in sentences] == [12, 12, 12, 4]
    assert [paragraph.count("la") for paragraph in unpunctuated] == [160, 160, 80]


def test_speakers_who_overlap_keep_their_own_paragraphs():
    words = sorted(said("a b c", 1, channel=1) + said("x y z", 1.2, 0), key=lambda w: w.start)

    assert to_paragraphs(words) == "[0:01] Channel 1: a b c\n\n[0:01] Channel 0: x y z\n"
