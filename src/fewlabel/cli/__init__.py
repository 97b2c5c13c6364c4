"""One thin module a command. Commands import the library late, so that help is instant."""
