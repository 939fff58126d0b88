"""The table through which a repeated form submission acts once."""

import sqlalchemy as sa

from playprint_app.db.database import Text, make_created_at_column, metadata

form_submissions = sa.Table(
    "form_submissions",
    metadata,
    # A hash of the user, the URL and the fields, which include the page's random key.
    sa.Column("digest", Text, primary_key=True),
    # Where the first request redirected to. It is null while that request runs.
    sa.Column("location", Text),
    make_created_at_column(),
)
