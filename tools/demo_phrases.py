"""A generated English-German corpus for the demo and the tests.

German says the units before the tens, the day before the month, "half nine" for half past eight,
the time before the place, and the main verb last. So a model must reorder, not just look up.
"""

import random
from collections.abc import Mapping
from pathlib import Path

from transformer.errors import InputError
from transformer.storage.atomic import write_text, writing

Pair = tuple[str, str]


def _pairs(english: str, german: str) -> list[Pair]:
    return list(zip(english.split(","), german.split(","), strict=True))


HOURS = _pairs(
    "one,two,three,four,five,six,seven,eight,nine,ten,eleven,twelve",
    "eins,zwei,drei,vier,fünf,sechs,sieben,acht,neun,zehn,elf,zwölf",
)
TENS = _pairs(
    "twenty,thirty,forty,fifty,sixty,seventy,eighty,ninety",
    "zwanzig,dreißig,vierzig,fünfzig,sechzig,siebzig,achtzig,neunzig",
)
MONTHS = _pairs(
    "January,February,March,April,May,June,July,August,September,October,November,December",
    "Januar,Februar,März,April,Mai,Juni,Juli,August,September,Oktober,November,Dezember",
)
DAYS = _pairs(
    "Monday,Tuesday,Wednesday,Thursday,Friday,Saturday,Sunday",
    "Montag,Dienstag,Mittwoch,Donnerstag,Freitag,Samstag,Sonntag",
)
SUBJECTS = _pairs(
    "I will,We will,She will,I must,We must,He must,They can,She can",
    "Ich werde,Wir werden,Sie wird,Ich muss,Wir müssen,Er muss,Sie können,Sie kann",
)
VERBS = _pairs("buy,sell,count,order,paint,find", "kaufen,verkaufen,zählen,bestellen,malen,finden")
THINGS = _pairs("apples,books,chairs,boxes,flowers", "Äpfel,Bücher,Stühle,Kisten,Blumen")
PLACES = _pairs(
    "in town,at home,in the garden,at the market", "in der Stadt,zu Hause,im Garten,auf dem Markt"
)


def _number(rng: random.Random) -> Pair:
    """Draw a number in words. Half of them have both tens and units."""
    tens = rng.choice(TENS)
    units = rng.choice(HOURS[1:9])
    compound = (f"{tens[0]}-{units[0]}", f"{units[1]}und{tens[1]}")
    return rng.choice([units, tens, compound, compound])


def _time(rng: random.Random) -> Pair:
    """Draw a time of day or a date."""
    index = rng.randrange(12)
    hour = HOURS[index]
    next_hour = HOURS[(index + 1) % 12]
    day = rng.randint(1, 28)
    month = rng.choice(MONTHS)
    weekday = rng.choice(DAYS)
    return rng.choice(
        [
            (f"at half past {hour[0]}", f"um halb {next_hour[1]}"),
            (f"at a quarter to {hour[0]}", f"um Viertel vor {hour[1]}"),
            (f"at {hour[0]} on {weekday[0]}", f"am {weekday[1]} um {hour[1]}"),
            (f"on {month[0]} {day}", f"am {day}. {month[1]}"),
        ]
    )


def _sentence(rng: random.Random) -> Pair:
    subject, verb, thing, place = map(rng.choice, (SUBJECTS, VERBS, THINGS, PLACES))
    number = _number(rng)
    time = _time(rng)
    places = [place] if rng.random() < 0.5 else []
    english = (part[0] for part in (subject, verb, number, thing, *places, time))
    german = (part[1] for part in (subject, time, *places, number, thing, verb))
    return " ".join(english) + ".", " ".join(german) + "."


def write_corpus(folder: Path, sizes: Mapping[str, int]) -> dict[str, list[Path]]:
    """Write `SPLIT.en` and `SPLIT.de` for each split. No sentence occurs twice."""
    rng = random.Random(0)
    pairs: dict[str, str] = {}
    while len(pairs) < sum(sizes.values()):
        pairs.update([_sentence(rng)])
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    remaining = list(pairs.items())
    files = {}
    for split, size in sizes.items():
        chosen = remaining[:size]
        del remaining[:size]
        files[split] = [folder / f"{split}.en", folder / f"{split}.de"]
        for side, path in enumerate(files[split]):
            text = "".join(f"{pair[side]}\n" for pair in chosen)
            if path.is_file() and path.read_bytes() != text.encode():
                raise InputError(f"{path} holds other text; choose another --out")
            write_text(path, text)
    return files
