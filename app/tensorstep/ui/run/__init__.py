"""Opening a target and driving it: the dialogs, the controls and the sentence that says why it stopped."""
