"""Photo classification: spatial pyramids of dense SIFT, and an SVM for each class."""

import nearkin as nk


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer ``ImageClassifier``."""
    run = f"{__name__}.estimator:ImageClassifier"
    summary = "Learns to label photos; a scikit-learn estimator."
    return [nk.Type("ImageClassifier", run, summary=summary, requires="sklearn")]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer training and prediction."""
    steps = {
        "train_classifier": "Learn to label photos, from a folder for each label.",
        "classify_photos": "Label photos.",
    }
    return [
        nk.Step(name, f"{__name__}.steps:{name}", summary=s, requires="sklearn", cacheable=False)
        for name, s in steps.items()
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin classify``."""
    commands = {
        "train": "Learn to label photos, from a folder for each label.",
        "predict": "Label photos.",
    }
    return [
        nk.Command(f"classify {name}", f"{__name__}.commands:{name}", summary=s, requires="sklearn")
        for name, s in commands.items()
    ]
