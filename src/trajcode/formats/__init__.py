"""Users' files to and from columns."""
