"""The messages of the projector view."""

from playprint.players.catalog import TRAITS
from playprint.players.configuration import Model
from playprint_app.i18n.texts import Texts


class ProjectorTexts(Texts, frozen=True):
    """`<trait>_meaning` explains a trait. Its label is among the messages of the feedback."""

    projector_scan: str = "Scan to take part"
    projector_qr_code: str = "QR code of the link"
    projector_address: str = "Or open this address and enter the code"
    projector_players: str = "$number [player|players]"
    projector_finished: str = "$number finished"
    projector_hidden: str = "The results are hidden."
    projector_reveal: str = "Show the results"
    projector_update: str = "Update the results"
    projector_hide: str = "Hide the results"
    projector_leave: str = "Leave the projector view"
    projector_simulated: str = "Simulated players"
    projector_too_few: str = "Shown once $number people have finished."
    projector_median: str = "Median $value"
    projector_legend: str = "Each dot is one player’s estimate. The line marks the median."
    gain_curvature_meaning: str = TRAITS["gain_curvature"].description
    loss_curvature_meaning: str = TRAITS["loss_curvature"].description
    reference_meaning: str = TRAITS["reference"].description
    loss_aversion_meaning: str = TRAITS["loss_aversion"].description
    probability_weighting_meaning: str = TRAITS["probability_weighting"].description
    noise_meaning: str = TRAITS["noise"].description
    discount_meaning: str = TRAITS["discount"].description
    lapse_meaning: str = TRAITS["lapse"].description
    stay_bias_meaning: str = TRAITS["stay_bias"].description
    risk_aversion_meaning: str = TRAITS["risk_aversion"].description
    variance_aversion_meaning: str = TRAITS["variance_aversion"].description
    depth_meaning: str = TRAITS["depth"].description

    def get_trait_meaning(self, model: Model, trait: str) -> str:
        """Return the wording that explains `trait`, unless `model` describes it differently."""
        key, description = f"{trait}_meaning", model.player.parameters[trait].description
        field = ProjectorTexts.model_fields.get(key)
        return self.format_message(key) if field and field.default == description else description
