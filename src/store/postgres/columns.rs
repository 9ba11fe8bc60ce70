//! Many rows as one array for each column, which is how a statement takes a batch.

/// One table's rows in a batch, each with the position of its write.
pub struct Rows<'a, T> {
    pub numbers: Vec<i32>,
    rows: Vec<&'a T>,
}

impl<'a, T> Rows<'a, T> {
    pub fn new<W, I>(writes: &'a [W], rows_of: impl Fn(&'a W) -> I) -> Self
    where
        I: IntoIterator<Item = &'a T>,
    {
        let numbered = (0..)
            .zip(writes)
            .flat_map(|(number, write)| rows_of(write).into_iter().map(move |row| (number, row)));
        let (numbers, rows) = numbered.unzip();
        Self { numbers, rows }
    }

    pub fn column<V>(&self, value: impl Fn(&'a T) -> V) -> Vec<V> {
        self.rows.iter().copied().map(value).collect()
    }
}
