"""The language model's arithmetic, against plain forms of the thesis's equations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

from jaffect.models import sampling
from jaffect.models.language import END, UNKNOWN, LanguageModel

WORDS, SIZE, ROWS, STEPS, FEATURES = 150, 8, 3, 6, 4
CATEGORIES = np.random.default_rng(0).integers(32, size=WORDS).astype(np.uint8)


def module(term, **changes):
    return LanguageModel(WORDS, SIZE, term=term, hidden=5, speech_size=7, **changes)


def random_params(model):
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: model.initial(jax.random.key(0), FEATURES))
    return jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(np.float32), shapes)


def random_window(rows=ROWS, steps=STEPS):
    rng, shape = np.random.default_rng(2), (rows, steps)
    window = {name: rng.integers(WORDS, size=shape) for name in ("word", "target")}
    window |= {"affect": rng.integers(32, size=shape), "fresh": rng.random(shape) < 0.2}
    return window | {"speech": rng.normal(size=(*shape, FEATURES)).astype(np.float32)}


def plain_lstm(layers, x, fresh):
    for layer in layers.values():

        def step(state, now, layer=layer):
            output, memory = (part * ~now[1][:, None] for part in state)
            z = jnp.concatenate([now[0], output], 1) @ layer["kernel"] + layer["bias"]
            i, f, c, o = jnp.split(z, 4, 1)
            memory = jax.nn.sigmoid(f) * memory + jax.nn.sigmoid(i) * jnp.tanh(c)
            output = jax.nn.sigmoid(o) * jnp.tanh(memory)
            return (output, memory), output

        zeros = jnp.zeros((len(x), len(layer["bias"]) // 4))
        x = jax.lax.scan(step, (zeros, zeros), (x.swapaxes(0, 1), fresh.T))[1].swapaxes(0, 1)
    return x


def plain_logits(model, params, window, strength):
    """Equations 6.2 to 6.4, a product for each term."""
    f = plain_lstm(params["verbal"], params["embedding"][window["word"]], window["fresh"])
    logits = f @ params["embedding" if model.tied else "output"].T + params["bias"]
    if model.term == "affect":
        own = params["affect"]

        def g(e):
            hidden = jax.nn.sigmoid(e @ own["inner"]["kernel"] + own["inner"]["bias"])
            return hidden @ own["outer"]["kernel"] + own["outer"]["bias"]

        def vectors(states):
            return (states[..., None] >> np.arange(5) & 1).astype(np.float32)

        v = own["embedding"] + (vectors(CATEGORIES) @ own["shared"] if model.pooled else 0)
        cue = g(vectors(window["affect"])) - (g(np.zeros(5)) if model.centred else 0)
        logits += strength * cue @ v.T
    if model.term == "speech":
        cue = plain_lstm(params["speech"], window["speech"], window["fresh"])
        logits += strength * cue @ params["speech_embedding"].T
    return logits


@functools.partial(jax.jit, static_argnums=0)
def losses(model, params, window, strength, state=None):
    state = state or model.start(len(window["word"]))
    return model.apply({"params": params}, window, state, strength, CATEGORIES)


def value_and_gradient(per_token, params):
    weights = np.linspace(0, 2, STEPS, dtype=np.float32)
    return jax.jit(jax.value_and_grad(lambda p: jnp.sum(per_token(p) * weights)))(params)


@pytest.mark.parametrize(
    "model",
    [module("affect"), module("affect", tied=False, centred=False, pooled=False), module("speech")],
    ids=["affect", "as in the thesis", "speech"],
)
def test_losses_and_gradients_are_those_of_the_equations(model):
    params, window = random_params(model), random_window()

    def plain(p):
        logits = plain_logits(model, p, window, 1.5)
        return optax.softmax_cross_entropy_with_integer_labels(logits, window["target"])

    ours = value_and_gradient(lambda p: losses(model, p, window, 1.5)[0], params)
    theirs = value_and_gradient(plain, params)
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4), ours, theirs)


@pytest.mark.parametrize(("rows", "size"), [(1, SIZE), (32, 64)])
def test_bfloat16_products_stay_close(rows, size):
    """XLA hands large products to another library than small ones, so both are tried."""
    window, found = random_window(rows), []
    for precision in ("float32", "bfloat16"):
        model = LanguageModel(WORDS, size, term="affect", precision=precision)
        params = jax.tree.map(lambda x: x / 3, random_params(model))
        value, gradient = value_and_gradient(lambda p, m=model: losses(m, p, window, 1)[0], params)
        found.append((float(value), np.concatenate([x.ravel() for x in jax.tree.leaves(gradient)])))
    assert found[1][0] == pytest.approx(found[0][0], rel=2e-3)
    assert 0 < np.linalg.norm(found[1][1] - found[0][1]) < 0.02 * np.linalg.norm(found[0][1])


@pytest.mark.parametrize("term", ["affect", "speech"])
def test_no_strength_is_the_lstm_alone(term):
    params, window = random_params(module(term)), random_window()
    own = {name: params[name] for name in ("embedding", "bias", "verbal")}
    alone = losses(module(""), own, window, 0.0)[0]
    np.testing.assert_allclose(losses(module(term), params, window, 0.0)[0], alone, atol=1e-5)
    assert np.abs(losses(module(term), params, window, 1.0)[0] - alone).max() > 0.1


def test_two_windows_with_the_state_carried_are_one():
    model, window = module("speech"), random_window()
    params, state, parts = random_params(model), model.start(ROWS), []
    for half in (slice(0, 3), slice(3, 6)):
        part, state = losses(model, params, {k: x[:, half] for k, x in window.items()}, 1.0, state)
        parts.append(part)
    np.testing.assert_allclose(np.hstack(parts), losses(model, params, window, 1.0)[0], atol=1e-5)


def sampled(model, params, cue, count, strength=2.0, temperature=1.0, seed=0):
    prompt = np.zeros(sampling.LONGEST + 1, np.int32)
    prompt[1:3] = 7, 9
    dials = np.float32(strength), np.float32(temperature), np.int32(seed)
    request = sampling.Request(prompt, np.int32(3), cue, np.zeros(WORDS, np.float32), *dials)
    return sampling.sample(model, {"params": params, "categories": CATEGORIES}, request, count, 4)


def allowed_logits(model, params, words, cue):
    """The energies of what follows the prompt and `words`."""
    said = np.array([[END, 7, 9, *words]])
    window = {"word": said, "fresh": np.zeros(said.shape, bool)}
    window[model.term] = cue[None, : said.size] if cue.ndim else np.full(said.shape, cue)
    logits = np.array(plain_logits(model, params, window, 2.0)[0, -1], float)
    logits[[UNKNOWN, *([] if len(words) else [END])]] = -np.inf
    return logits


def test_words_are_drawn_as_often_as_the_model_says():
    model, cue = module("affect"), np.array(6, np.int32)
    params = random_params(model)
    params["bias"][END] = 3
    drawn = sampled(model, params, cue, 40_000, temperature=1.3)
    common = np.bincount(drawn[:, 0]).argmax()
    for before, words in [([], drawn[:, 0]), ([common], drawn[drawn[:, 0] == common, 1])]:
        expected = np.exp(allowed_logits(model, params, before, cue) / 1.3)
        expected, counts = expected / expected.sum(), np.bincount(words, minlength=WORDS)
        assert not counts[expected == 0].any()
        deviations = (counts - expected * len(words)) ** 2 / (expected * len(words) + 1)
        assert deviations.sum() < stats.chi2.ppf(0.999, WORDS)
    ended = np.maximum.accumulate(drawn == END, axis=1)
    assert ended.any() and (drawn[ended] == END).all()
    np.testing.assert_array_equal(sampled(model, params, cue, 9, temperature=1.3), drawn[:9])
    assert (sampled(model, params, cue, 9, temperature=1.3, seed=1) != drawn[:9]).any()


def test_a_spoken_prompt_is_continued_with_the_likeliest_words_when_cold():
    model = module("speech")
    params = random_params(model)
    params["bias"][END] = -9
    cue = np.random.default_rng(3).normal(size=(sampling.LONGEST + 5, FEATURES)).astype("f")
    drawn = sampled(model, params, cue, 2, temperature=0)
    assert (drawn[0] == drawn[1]).all()
    for i in (0, 3):
        assert drawn[0, i] == allowed_logits(model, params, drawn[0, :i], cue).argmax()


def test_the_pytorch_twin_computes_the_same():
    torch = pytest.importorskip("torch")
    from benchmarks.language_twin import AffectLM

    model, window = module("affect"), random_window()
    params, window["fresh"] = random_params(model), np.zeros((ROWS, STEPS), bool)
    value, gradient = jax.value_and_grad(lambda p: losses(model, p, window, 1.0)[0].mean())(params)
    expected = jax.nn.softmax(allowed_logits(model, params, [], np.array(6)))
    for table in (False, True):
        twin = AffectLM(CATEGORIES, ROWS, "float32", table, size=SIZE, hidden=5)
        twin.adopt(params)
        loss = twin.loss(*(torch.tensor(window[name].T) for name in ("word", "affect", "target")))
        loss.backward()
        assert loss.item() == pytest.approx(float(value), rel=1e-5)
        np.testing.assert_allclose(twin.embedding.weight.grad, gradient["embedding"], atol=1e-5)
        np.testing.assert_allclose(twin.own.grad, gradient["affect"]["embedding"], atol=1e-5)
        torch.manual_seed(0)
        first = twin.generate([7, 9], 6, 2.0, 20_000, 2, 5000)[:, 0]
        np.testing.assert_allclose(
            np.bincount(first, minlength=WORDS) / 20_000, expected, atol=0.01
        )


def test_the_speech_twin_computes_the_same():
    torch = pytest.importorskip("torch")
    from benchmarks.language_twin import SpeechLM

    model, window = module("speech"), random_window()
    params, window["fresh"] = random_params(model), np.zeros((ROWS, STEPS), bool)
    twin = SpeechLM(WORDS, ROWS, FEATURES, 7, size=SIZE)
    twin.adopt(params)
    given = (torch.tensor(window[name].swapaxes(0, 1)) for name in ("word", "speech", "target"))
    ours = float(losses(model, params, window, 1.0)[0].mean())
    assert twin.loss(*given).item() == pytest.approx(ours, rel=1e-5)
