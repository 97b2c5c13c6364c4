"""Reading and writing CSV and Excel files, with a text or an extracted entity in each row."""
