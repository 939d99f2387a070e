"""Small invented corpora, laid out as the real ones are, with their known traps."""

import functools
import zlib

import numpy as np
import soundfile
from PIL import Image

PROSE = "we love the old garden but i hate that sad rain and feel so worried about you"
SECONDS = 0.6


def _rng(key):
    return np.random.default_rng(zlib.crc32(str(key).encode()))


def sentence(key, words=6):
    return " ".join(_rng(key).choice(PROSE.split(), words))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.replace("\n", "\r\n").encode())


def voice(key, seconds=SECONDS, rate=16_000):
    """A vowel that no other key gives."""
    rng, time = _rng(key), np.arange(round(seconds * rate)) / rate
    harmonics = np.arange(1, 12)[:, None]
    waves = np.sin(2 * np.pi * rng.uniform(100, 220) * harmonics * time) / harmonics
    waves *= rng.choice([-1, 1], (11, 1))  # Or two of one pitch would pass for copies.
    return 0.2 * rng.uniform(0.2, 1, 11) @ waves + rng.normal(0, 0.003, len(time))


def sound(path, seconds=SECONDS, rate=16_000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, voice(path.parts[-3:], seconds, rate), rate, **options)


@functools.cache
def face(seed):
    """A drawing in which OpenCV finds a face."""
    rng, (y, x) = _rng(seed), np.mgrid[-1:1:96j, -1:1:96j]
    grey = np.where((x / 0.55) ** 2 + (y / 0.72) ** 2 < 1, 200.0, 90.0)
    eyes = [(side * 0.23, -0.17, 0.14, 0.08) for side in (-1, 1)]
    for at_x, at_y, wide, high in [
        *eyes,
        (0, 0.17, 0.1, 0.04),
        (0, 0.38, rng.uniform(0.15, 0.25), 0.05),
    ]:
        grey -= 150 * np.exp(-(((x - at_x) / wide) ** 2) - ((y - at_y) / high) ** 2)
    return np.clip(grey + rng.normal(0, 2, grey.shape), 0, 255).astype(np.uint8)


def photo(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(face(path.parts[-3:])).save(path)


def video(path, frames):
    import cv2

    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter_fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    writer = cv2.VideoWriter(str(path), codec, 20, (96, 96))
    for frame in range(frames):
        writer.write(np.dstack([face((path.name, frame))] * 3))
    writer.release()


def iemocap(root):
    emotions = ("ang", "exc", "neu", "sad", "hap", "xxx")
    for number in (1, 2, 3):
        session = root / f"Session{number}"
        for dialog in (f"Ses0{number}M_impro01", f"Ses0{number}F_script02_1"):
            blocks, said = ["% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n"], []
            for i in range(12):
                turn, start = f"{dialog}_{'FM'[i // 6]}{i % 6:03}", i % 6 * 2 + i // 6
                rated = f"{1 + i % 4:.4f}, {5.5 if i == 0 else 1 + i % 3:.4f}, {2 + i % 2:.4f}"
                blocks.append(
                    f"[{start:.4f} - {start + SECONDS:.4f}]\t{turn}\t{emotions[i % 6]}\t[{rated}]\n"
                    "C-E2:\tAnger;\t()\nA-E4:\tval 2; act 4; dom  ;\t(curt)\n"
                )
                said.append(f"{turn} [{start:08.4f}-{start + 1:08.4f}]: {sentence(turn)}")
                sound(session / f"sentences/wav/{dialog}/{turn}.wav")
                one, two = sentence(turn, 2).upper().split()
                if turn != "Ses03M_impro01_M001":
                    write(
                        session / f"sentences/ForcedAlignment/{dialog}/{turn}.wdseg",
                        f"\t SFrm  EFrm    SegAScr Word\n 0 4 -9 <s>\n 5 24 -41200 {one}(2)\n"
                        f" 25 29 -7 ++BREATHING++\n 30 54 -5 {two}\n Total score: -812345\n",
                    )
            evaluation = session / "dialog/EmoEvaluation"
            write(evaluation / f"{dialog}.txt", "\n".join(blocks))
            write(evaluation / f"Categorical/{dialog}_e2_cat.txt", "[not a turn]")
            (evaluation / f"._{dialog}.txt").write_bytes(b"\0\5\x16\7")
            strays = [f"{dialog}_FXX0 [000.1000-000.2000]: Mm.", "M: Hm."]
            write(session / f"dialog/transcriptions/{dialog}.txt", "\n".join(said + strays))


def textgrid(path, words):
    steps = [(i * SECONDS / len(words), (i + 1) * SECONDS / len(words)) for i in range(len(words))]
    intervals = "".join(f'{a}\n{b}\n"{word}"\n' for (a, b), word in zip(steps, words, strict=True))
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    tier = f'"IntervalTier"\n"words"\n0\n{SECONDS}\n{len(words)}\n'
    write(path, f"{header}0\n{SECONDS}\n<exists>\n1\n{tier}{intervals}")


def msp_podcast(root):
    lines = ["FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set"]
    parts = ("Train", "Train", "Train", "Development", "Test1", "Test1", "Test2")
    for show, part in enumerate(parts):
        for i in range(6):
            name, speaker = f"MSP-PODCAST_{show:04}_{i:04}", "Unknown" if i == 3 else 800 + show
            rated = f"{1 + i},{7 - (show + i) % 7},{2 + (i + show) % 4}.5"
            lines.append(f"{name}.wav,{'AHNSXC'[i]},{rated},{speaker},Female,{part}")
            sound(root / f"Audios/{name}.wav")
            if show or i:
                textgrid(root / f"ForceAligned/{name}.TextGrid", sentence(name, 3).split())
    write(root / "Labels/labels_concensus.csv", "\n".join(lines))


def msp_improv(root):
    lines = []
    for speaker in ("F01", "M01", "F02", "M02", "F03", "M03"):
        for i, heard in enumerate("AHNSX"):
            name = f"IMPROV-S07H-{speaker}-{'SSSPR'[i]}-FM{i:02}"
            rated = f"A:{1 + i:f}; V:{5 - i % 3:f}; D:{'NaN' if i == 4 else 2 + i % 2} ; N:3.8;"
            lines += [
                f"UTD-{name}.avi; {heard}; {rated}",
                "x9-p1; Happy; Happy; A:2; V:4; D:NaN;\n",
            ]
            sound(root / f"session{speaker[2]}/S07H/{name[16]}/MSP-{name}.wav")
    write(root / "Evalution.txt", "\n".join(lines))


def disfa(root):
    for subject in ("SN001", "SN002", "SN003", "SN004", "SN006", "SN011"):
        video(root / f"Videos_LeftCamera/LeftVideo{subject}_comp.avi", 6)
        video(root / f"Video_RightCamera/RightVideo{subject}_Comp.avi", 6)
        for unit in (1, 2, 12):
            lines = (f"{frame},{(frame + unit) % 4}\n" for frame in range(1, 7))
            write(root / f"ActionUnit_Labels/{subject}/{subject}_au{unit}.txt", "".join(lines))


def bp4d(root):
    for width, subject in enumerate(("F001", "F002", "F003", "M002", "M003", "F004")):
        lines = [",".join(map(str, range(100)))]
        for frame in range(98, 105):
            codes = [
                9 if (frame, unit) == (99, 4) else (frame + unit) % 2 for unit in range(1, 100)
            ]
            lines.append(",".join(map(str, [frame, *codes])))
            if frame < 104:
                photo(root / f"BP4D-training/{subject}/T1/{frame:0{3 + width % 2}}.jpg")
        write(root / f"AUCoding/{subject}_T1.csv", "\n".join(lines))


def cohn_kanade(root):
    for subject in range(901, 907):
        for take in range(1, 7):
            folder, stem = f"S{subject}/{take:03}", f"S{subject}_{take:03}_0000000"
            for frame in (1, 2):
                photo(root / f"cohn-kanade-images/{folder}/{stem}{frame}.png")
            coded = [(1, 0), (2, 3)] if take % 2 else [(12, 0)]
            lines = "".join(f"   {unit:.7e}   {level:.7e}\n" for unit, level in coded)
            write(root / f"FACS/{folder}/{stem}2_facs.txt", lines)
            if take == 2:
                write(root / f"Emotion/{folder}/{stem}2_emotion.txt", "   5.0000000e+00\n")


def fisher(root):
    calls = ["CALL_ID,DATE_TIME,TOPICID,APIN,ASX.DL,APHNUM,BPIN,BSX.DL,BPHNUM"]
    for call in range(1, 13):
        name, people = f"fe_03_{call:05}", f"{1000 + call // 2},{'fm'[call % 2]}.a,x,{call},m.o,x"
        calls.append(f"{call:05},20021212_1200,ENG01,{people}")
        turns = [f"{i}.40 {i + 1}.07 {'AB'[i % 2]}: {sentence((call, i))}\n" for i in range(20)]
        turns += ["21.0 22.5 A: we drove (( last june )) [laughter]\n", "23 24 B: (( ))\n"]
        text = "\n".join([f"# {name}.sph\n# Transcribed at the LDC\n", *turns])
        write(root / f"fe_03_p1_tran/data/trans/000/{name}.txt", text)
        write(root / f"fe_03_p1_tran/data/bbn_orig/000/{name}.txt", "0 another format")
    write(root / "fe_03_p1_tran/doc/fe_03_p1_calldata.tbl", "\n".join(calls))


def daic_woz(root):
    for person in (300, 301, 302, 303, 318, 409):
        lines = ["start_time\tstop_time\tspeaker\tvalue", "0.0\t0.1\tEllie\thi i'm ellie"]
        lines += [f"{i / 4}\t{i / 4 + 0.2}\tParticipant\t{sentence((person, i))}" for i in range(9)]
        lines += ['2.3\t2.5\tParticipant\t"mostly gardening <gard> and xxx', ""]
        lines += ["2.5\t2.7\tParticipant\tscrubbed_entry"]
        write(root / f"{person}_P/{person}_TRANSCRIPT.csv", "\n".join(lines))
        sound(root / f"{person}_P/{person}_AUDIO.wav", 3)
    header = "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender\n"
    write(root / "train_split_Depression_AVEC2017.csv", header + "300,0,2,1\n318,0,3,1\n409,0,10,1")
    write(root / "dev_split_Depression_AVEC2017.csv", header + "301,1,15,0")
    write(root / "test_split_Depression_AVEC2017.csv", "participant_ID,Gender\n302,1\n303,0")
    write(root / "full_test_split.csv", "Participant_ID,PHQ_Binary,PHQ_Score\n302,0,4\n303,1,20")


def semaine(root):
    for number in range(1, 9):
        session, character = root / f"Sessions/{number}", "Poppy" if number < 8 else "Forbidden"
        about = f'<session recording="{(number + 1) // 2}" character="{character}"></session>'
        write(session / "session.xml", about)
        sound(session / f"2008.12.05_User HeadMounted_{number}.wav", 5)
        lines = []
        for turn in range(5):
            words = enumerate(sentence((number, turn), 3).upper().split())
            times = [f"{1000 * turn + 200 * i} {1000 * turn + 200 * i + 200} {w}" for i, w in words]
            lines += [f"---recording 1 turn {turn}---", *times, "."]
        write(session / f"wordLevel_alignedTranscript{number}_user", "\n".join(lines))
        for rater, seconds in ((1, 5), (2, 2)):
            for sign, letter in ((1, "A"), (-1, "V"), (0.5, "P"), (0, "E")):
                trace = (
                    f"{t / 50:.2f} {sign * (t // 50 + rater) / 10}" for t in range(50 * seconds)
                )
                write(session / f"R{rater}S{number}TUCPoD{letter}.txt", "\n".join(trace))


def cmu_mosi(root):
    scores = []
    for name in (
        "03b_ISJMiM_",
        "Af8-0E4ZXaw",
        "W8NXH0Djyww",
        "_dI--eQ6qVU",
        "c7UH_rxdZv4",
        "zhp_x",
    ):
        said = [f"{k}_DELIM_{sentence((name, k)).upper()}" for k in range(1, 9)]
        write(root / f"Raw/Transcript/Segmented/{name}.annotprocessed", "\n".join(said))
        for k in range(1, 9):
            sound(root / f"Raw/Audio/WAV_16000/Segmented/{name}_{k}.wav")
            scores.append(f"1.5,3.5,{name},{k},{(k - 4) / 2}")
    write(root / "OpinionLevelSentiment.csv", "\n".join(scores))


def tidigits(root):
    for speaker in ("train/man/qx", "train/woman/ab", "train/woman/cd", "test/man/ef"):
        for name in ("1a", "1b", "2a", "2b", "za", "ob", "4z7a"):
            sound(root / f"data/adults/{speaker}/{name}.wav", rate=20_000, format="NIST")


def ti46(root):
    for speaker in ("F1", "M3", "M4"):
        for word in ("00", "01", "02", "0A", "GO"):
            for part, take in (("TRAIN", "SET0"), ("TRAIN", "SET1"), ("TEST", "S5T1")):
                path = root / f"TI20/{part}/{speaker}/{word}{speaker}{take}.WAV"
                sound(path, rate=12_500, format="NIST")


def cmu_arctic(root):
    for speaker in ("bdl", "jmk", "slt"):
        folder = root / f"cmu_us_{speaker}_arctic"
        prompts = "".join(f'( arctic_a000{i} "Some "text" {i}." )\n' for i in (1, 2, 3))
        write(folder / "etc/txt.done.data", prompts)
        (folder / "orig").mkdir()
        for name in ("arctic_a0001", "arctic_a0002"):
            both = np.column_stack([voice((speaker, name)), voice((name, "egg"))])
            soundfile.write(folder / f"orig/{name}.wav", both, 16_000)
            if speaker == "slt":
                sound(folder / f"wav/{name}.wav")


def crema_d(root):
    votes = ['"","FileName","VoiceVote"']
    for actor in (1001, 1002, 1003, 1004, 1005, 1076):
        for i, clip in enumerate(("IEO_ANG_HI", "ITH_HAP_XX", "DFA_NEU_XX", "ITH_SAD_X")):
            sound(root / f"AudioWAV/{actor}_{clip}.wav")
            write(root / f"AudioMP3/{actor}_{clip}.mp3", "version https://git-lfs.github.com/")
            voted = f"{actor}_{clip}".replace("SAD_X", "SAD_XX")
            votes.append(f'"{len(votes)}","{voted}","{("A", "N", "A:N", "S")[i]}"')
    soundfile.write(root / "AudioWAV/1076_MTI_SAD_XX.wav", np.zeros(8000), 16_000)
    write(root / "processedResults/summaryTable.csv", "\n".join(votes))


def savee(root):
    for speaker in ("DC", "JE", "JK"):
        for name in ("a01", "sa02", "su03"):
            sound(root / f"AudioData/{speaker}/{name}.wav")


def fsdd(root):
    for speaker in ("ann", "bo", "cy"):
        for digit in range(3):
            for take in (0, 5, 6):
                sound(root / f"recordings/{digit}_{speaker}_{take}.wav", rate=8000)


def goemotions(root):
    write(root / "emotions.txt", "anger\njoy\nneutral")
    for part, count in (("train", 60), ("dev", 9), ("test", 9)):
        lines = [f"{sentence((part, i))}\t{i % 3}\te{i}" for i in range(count)]
        write(root / f"{part}.tsv", "\n".join([*lines, '"""No"" way"\t0,1\tx']))


CORPORA = {
    "IEMOCAP": iemocap,
    "MSP-Podcast": msp_podcast,
    "MSP-IMPROV": msp_improv,
    "DISFA": disfa,
    "BP4D": bp4d,
    "CK+": cohn_kanade,
    "Fisher": fisher,
    "DAIC-WOZ": daic_woz,
    "SEMAINE": semaine,
    "CMU-MOSI": cmu_mosi,
    "TIDIGITS": tidigits,
    "TI46": ti46,
    "CMU ARCTIC": cmu_arctic,
    "CREMA-D": crema_d,
    "SAVEE": savee,
    "FSDD": fsdd,
    "GoEmotions": goemotions,
}


def corpus(name, tmp_path_factory):
    """The folder of a corpus, which is written once for all tests."""
    if not (root := tmp_path_factory.getbasetemp() / "invented" / name).exists():
        CORPORA[name](root)
    return root
