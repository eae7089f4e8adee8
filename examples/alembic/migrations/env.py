import os

from alembic import context
from sqlalchemy import create_engine

# Python's sqlite3 begins no transaction for CREATE TABLE, so each statement commits by itself.
ONE_TRANSACTION = False

with create_engine(f"sqlite:///{os.environ['NOTES_DB']}").begin() as connection:
    if ONE_TRANSACTION:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    context.configure(connection=connection)
    context.run_migrations()
