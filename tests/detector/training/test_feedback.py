from datetime import datetime

import torch

from detector.training.feedback import ReviewFeedback


def test_to_encoded_images_labels_each_decision_and_drops_rejections_similar_to_positives():
    confirmed, misclassified, background = torch.eye(3).split(1)
    taken_at = datetime(2026, 5, 1, 12)
    feedback = ReviewFeedback(
        confirmed_embeddings=confirmed,
        confirmed_species=[[0]],
        capture_times=[taken_at],
        misclassified_embeddings=[misclassified[:0], misclassified],
        rejected_embeddings=torch.cat([confirmed, background]),
    )

    positive, negative, blank = feedback.to_encoded_images(
        [], torch.device("cpu"), max_background_similarity=0.55
    )

    assert (positive.labels.species.tolist(), positive.labels.taken_at) == ([0], taken_at)
    assert torch.equal(positive.embeddings, confirmed[:, None])
    assert (negative.labels.absent_species, negative.labels.is_blank) == ((1,), False)
    assert torch.equal(negative.negative_embeddings, misclassified)
    assert blank.labels.is_blank
    assert torch.equal(blank.negative_embeddings, background)
