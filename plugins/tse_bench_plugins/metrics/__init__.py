"""Metrics: each turns one trial's audio, or its judges' verdicts, into a number. Tables show them in this order."""

from functools import partial

from tse_bench import RegisterMetric, hookimpl

from ..registration import wrap_register


@hookimpl
def register_metrics(register: RegisterMetric) -> None:
    register_builtin = wrap_register(register, __name__)
    register_builtin("wer-capped", "text.wer:CappedWer", "WER, capped at 100% for each trial")
    register_builtin("wer", "text.wer:Wer", "Word error rate against the clean target's transcript")
    register_builtin("c-sw", "text.wer:ContentSwitch", "Content switch: the words are closer to an interferer's")
    register_builtin(
        "speaker-margin", "speaker:SpeakerMargin", "Voice similarity to the target, minus that to an interferer"
    )
    register_builtin("a-sw", "speaker:AcousticSwitch", "Acoustic switch: the voice is closer to an interferer's")
    register_builtin("dnsmos-p808", "mos:P808", "Predicted listening quality, 1 to 5")
    register_builtin("utmos", "mos:Utmos", "Predicted naturalness, 1 to 5; needs the paper's judges")
    register_builtin("si-sdr", "si_sdr:SiSdr", "Scale-invariant signal-to-distortion ratio")
    register_builtin("si-sdri", "si_sdr:SiSdrImprovement", "SI-SDR gained over the mixture")
    register_builtin("wrong-speaker", "confusion:WrongSpeaker", "SI-SDR is higher to an interferer than to the target")
    register_builtin(
        "wrong-words", "text.wrong_words:WrongWords", "Other talkers' words in the output, per 100 words of the target"
    )
    register_builtin(
        "wer-text", "text.wer:TextWer", "WER against the suite's written text, after Whisper's normaliser", version="2"
    )

    register_builtin = partial(register_builtin, default="with-absent-targets")
    register_builtin(
        "suppression", "absence:Suppression", "With the target absent, how far the output lies below the mixture"
    )
    register_builtin("false-alarm", "absence:FalseAlarm", "The target is absent, but the output is not quiet")
    register_builtin("false-rejection", "absence:FalseRejection", "The target speaks, but the output is quiet")

    register_builtin = partial(register_builtin, default="without-references")
    register_builtin("enrollment-similarity", "speaker:EnrollmentSimilarity", "Voice similarity to the enrollment")

    register_builtin = partial(register_builtin, default=False)
    register_builtin("target-similarity", "speaker:TargetSimilarity", "Voice similarity to the clean target")
    register_builtin("talker-similarity", "speaker:TalkerSimilarity", "How alike the clean target and interferer sound")
    register_builtin(
        "wrong-stretches", "confusion:WrongStretches", "The share of half seconds that follow an interferer"
    )
    register_builtin("activity-f1", "activity:ActivityF1", "Whether the output has speech when the target does")
    register_builtin(
        "leakage", "activity:Leakage", "The output's level while only others speak, relative to the mixture's"
    )
    register_builtin("accuracy", "si_sdr:Accuracy", "SI-SDRi is above 1 dB")
    register_builtin("sdr", "sdr:Sdr", "Signal-to-distortion ratio of BSS Eval")
    register_builtin("sdri", "sdr:SdrImprovement", "SDR gained over the mixture")
    register_builtin("stoi", "stoi:Stoi", "Short-time objective intelligibility")
    register_builtin("estoi", "stoi:Estoi", "Extended short-time objective intelligibility")
    register_builtin("pesq", "pesq:Pesq", "Perceptual evaluation of speech quality: wide band, or narrow band at 8 kHz")
    register_builtin("pesq-nb", "pesq:NarrowBandPesq", "Narrow-band PESQ at either rate")
    register_builtin("distill-mos", "mos:DistillMos", "Predicted listening quality, 1 to 5; needs its extra")
    register_builtin("dnsmos-sig", "mos:Signal", "DNSMOS P.835: predicted quality of the speech")
    register_builtin("dnsmos-bak", "mos:Background", "DNSMOS P.835: predicted quietness of the background")
    register_builtin("dnsmos-ovrl", "mos:Overall", "DNSMOS P.835: predicted overall quality")
    register_builtin(
        "speech-bert-score", "speech_bert_score:SpeechBertScore", "Similarity to the target in HuBERT's features"
    )
    register_builtin("wer-pooled", "text.wer:PooledWer", "All word errors over all reference words")
    register_builtin("wer-english", "text.wer:EnglishWer", "WER after Whisper's English normaliser")
    register_builtin("asr-loop", "text.wer:Loop", "The recogniser kept repeating itself")
    register_builtin(
        "rtf", "speed:RealTimeFactor", "Real-time factor: seconds of processing for each second of audio", cache=False
    )
