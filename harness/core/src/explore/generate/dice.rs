/// A number that is spent a few choices at a time. Zero makes the simplest choices.
#[derive(Clone, Copy, Debug)]
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        let choice = self.0 % bound as u64;
        self.0 /= bound as u64;
        choice as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// About a third of them, and at least one.
    pub fn some_of<T: Clone>(&mut self, all: &[T]) -> Vec<T> {
        let mut chosen = vec![self.pick(all)];
        for choice in all {
            if self.one_in(3) {
                chosen.push(choice.clone());
            }
        }
        chosen
    }
}
