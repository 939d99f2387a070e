"""The toolbox against COVAREP's outputs, an articulatory synthesiser's flow, and EGG."""

import numpy as np
import soundfile
import soxr

from benchmarks import glottal_accuracy as accuracy
from jaffect import glottal


def test_covarep(real_data):
    table = accuracy.against_covarep(real_data)
    assert len(table) == 4
    assert table.filter(like="IAIF error").max(axis=None) < 0.01
    agreeing = ["polarity", "SRH voicing", "SRH F0", "closures", "table, VUV", "table, F0"]
    for name in ("NAQ", "QOQ", "H1H2", "PSP", "MDQ"):
        agreeing += [f"cycles, {name}"]
    agreeing += [f"measured frames, {name}" for name in ("NAQ", "QOQ", "H1H2", "peakSlope")]
    assert table[agreeing].min(axis=None) >= 0.98, table[agreeing].min()


def test_true_flow(real_data):
    means = accuracy.against_true_flow(real_data, accuracy.methods()).mean()
    assert means["QCP"] > means["IAIF"] > 0.7, means


def test_closures_against_egg(real_data):
    means = accuracy.against_egg(real_data).mean()
    assert means["identified"] > 0.9, means
    assert 0 < means["median delay, ms"] < 1.2  # Sound takes that long to reach the microphone.
    assert means["deviation, ms"] < 0.4, means


def test_polarity_survives_telephone_bandwidth(real_data):
    files = sorted(real_data.glob("emodb/wav/*"))
    files = [*files[::9], *(file for file in files if file.stem == "08a01Wa")]
    clips = [soundfile.read(file, dtype="float32")[0] for file in files]
    narrow = [soxr.resample(soxr.resample(clip, 16_000, 8_000), 8_000, 16_000) for clip in clips]
    wide, found = ([own.polarity for own in glottal.excitation(x)] for x in (clips, narrow))
    assert wide[-1] == found[-1] == 1
    assert np.mean(np.equal(wide, found)) >= 0.85  # RESKEW as published: 0.7.
