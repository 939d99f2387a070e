"""The built-in English lexicon.

Positive and negative words are those of VADER (Hutto and Gilbert, 2014; MIT licence). The anger,
sadness and anxiety lists, and the list of words left out, are model-labelled: a language model
wrote them, and no person has checked them.
"""

import functools
import importlib.resources

from jaffect.data.lexicons.matching import Lexicon, bits

_LEAST_VALENCE = 1.5  # VADER rates words from -4 to 4.

# In conversation these are fillers, hedges or answers, or mostly have a sense without feeling.
_LEFT_OUT = """
    yeah yea yep yup yes ok okay alright like well kind pretty sure surely certain certainly
    definitely no huh god please matter matters number numbers play plays played playing party
    parties share shares shared credit credits value values interest interests energy natural
    original straight clear clearly true truth fine ha free want wish worth care cares giving hard
    low lower cut cuts stop stopped pay leave drop fire gun war curious surprise confused shocked
    doubt problem problems difficult block banned friends ready alive likes save rich fit worries
"""

_ANGER = """
    anger angered angering angers angry angrier angriest angrily mad madder maddening furious
    furiously fury rage raged rages raging enrag* outrag* infuriat* irate livid fuming seething
    wrath* indignan* resent* hostil* annoy* irritat* aggravat* exasperat* frustrat* irk irks irked
    irksome peeved pissed pisses pissing piss grumpy cranky tantrum* hate hated hates hating hateful
    hatred hater haters despis* detest* loath* contempt* scorn* spiteful revenge vengeance vengeful
    insult* offended obnoxious infernal rude rudely arrogant insufferable idiot* stupid stupidity
    stupidest moron* dumb dumbass dumbest imbecile* jerk jerks jackass* asshole* bastard* bitch*
    scum* douche* prick pricks cunt* hypocrit* bullshit crap fuck* motherfuck* wtf stfu ffs damn
    damned dammit damnit goddam* shit ass hell shut screw dare ridiculous pathetic ugh argh yell
    yelled yelling yells argue argued argues arguing quarrel* fight fights fighting fought cruel
    cruelty abusive bully bullying violent
"""

_SAD = """
    sad sadder saddest sadly sadness sadden* unhappy unhappiness sorrow* grief grieve* grieving
    mourn* bereave* heartbreak* heartbroken heartache* miserable misery depress* despair* hopeless*
    gloom* melanchol* dejected despondent downhearted dishearten* discourag* devastat* anguish* cry
    cried cries crying weep weeping wept sob sobbed sobbing tears tearful lonely lonelier loneliness
    lonesome homesick miss missed disappoint* letdown bummed bummer regret* remorse* sorry apologize
    apologise apologies guilt guilty unfortunate unfortunately alas tragic tragedy tragedies pity
    hurt hurts hurting pain painful suffering poor loss died funeral* helpless suicidal rejected
    abandoned
"""

_ANXIETY = """
    anxious anxiously anxiety anxieties nervous nervously nervousness worry worried worrying
    worrisome afraid fear feared fearful fearing fears scare scared scares scaring scary scarier
    scariest fright frighten* frightful terrify terrified terrifies terrifying terror horrified
    horrifying horrific horror panic* dread dreaded dreading dreadful uneasy uneasiness apprehensi*
    alarmed alarming tense tension stress stressed stresses stressful stressing distress* paranoi*
    phobia phobias phobic jitter* petrified spooked spooky creepy creeped eerie nightmare* unsettl*
    unnerv* intimidat* freaked unsafe dangerous threatened trembling shudder* overwhelmed
"""


def _vader() -> dict[str, float]:
    file = importlib.resources.files("vaderSentiment") / "vader_lexicon.txt"
    rows = (line.split("\t") for line in file.read_text(encoding="utf-8").splitlines())
    return {row[0]: float(row[1]) for row in rows if row[0].isalpha() and row[0].islower()}


@functools.cache
def lexicon() -> Lexicon:
    """Anger, sadness and anxiety words are also negative, as in LIWC."""
    lists = {"anger": _ANGER, "sad": _SAD, "anxiety": _ANXIETY}
    words = {word: bits(name, "negative") for name, text in lists.items() for word in text.split()}
    left_out, valences = set(_LEFT_OUT.split()), _vader()
    listed = Lexicon("", words).categories(list(valences))
    for (word, valence), own in zip(valences.items(), listed, strict=True):
        if not own and word not in left_out and abs(valence) >= _LEAST_VALENCE:
            words[word] = bits("positive" if valence > 0 else "negative")
    return Lexicon("built-in", words)
